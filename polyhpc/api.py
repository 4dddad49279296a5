"""polyhpc for notebooks and scripts. Keywords are the keys of a campaign file.

Bad input raises `polyhpc.errors.InputError`, which is a `ValueError`. Numba and torch load only
with the functions that need them.
"""

import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from polyhpc.errors import InputError
from polyhpc.files import require_writable
from polyhpc.solver.settings import DEFAULT_FIELDS_KA_M, SolverSettings
from polyhpc.store.quantities import SIMULATED, label_table, simulated_row
from polyhpc.store.reader import open_store
from polyhpc.structure import generator
from polyhpc.structure.formats import read_structure
from polyhpc.structure.formats.npz import write_npz
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.settings import GeneratorSettings, ReadOptions

if TYPE_CHECKING:
    from torch_geometric.data import InMemoryDataset

__all__ = ["generate", "load", "open_store", "predict", "pyg_dataset", "save", "simulate"]

Structure = Microstructure | str | Path
"""A structure, or the path of its file."""


def generate(seed: int = 1, index: int = 0, **settings: Any) -> Microstructure:
    """Structure `index` of a seed's series: `generate(grid=32, grains=50, texture="fibre")`."""
    return generator.generate(GeneratorSettings.parse(settings), seed, index)


def load(path: str | Path, **options: Any) -> Microstructure:
    """Read a .npz, .dream3d, .vti or .tesr file: `load("scan.dream3d", fill_unassigned=True)`."""
    return read_structure(path, ReadOptions.parse(options))


def save(structure: Microstructure, path: str | Path) -> None:
    """Write a .npz file, which every command reads."""
    path = Path(path)
    if path.suffix.casefold() != ".npz":
        raise InputError(f"{path}: structures are saved as .npz files; end the name so.")
    require_writable(path)
    write_npz(path, structure)


def simulate(
    structure: Structure, fields_kA_m: ArrayLike = DEFAULT_FIELDS_KA_M, **settings: Any
) -> pd.DataFrame:
    """Solve in this process: `simulate(structure, [800, 400], stiffness="uniform")`.

    There is a row for each field in visiting order, with the columns of a store's labels and
    `grain_lambda`. A field that did not converge is marked in `converged`, and gives a warning.
    """
    from polyhpc.solver import sweep

    solver, structure = SolverSettings.parse(settings), _loaded(structure)
    if solver.ranks > 1:
        raise InputError("ranks: for MPI, run `mpiexec -n N polyhpc simulate` or a campaign.")
    results = sweep.simulate(structure, _fields(fields_kA_m), solver)
    if unconverged := [result.field_kA_m for result in results if not result.converged]:
        message = f"{structure.name} did not converge at {unconverged} kA/m; raise max_evaluations."
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    table = pd.DataFrame(label_table(SIMULATED, [simulated_row(result) for result in results]))
    table.insert(0, "structure", structure.name)
    table["grain_lambda"] = [result.grain_lambda for result in results]
    return table


def pyg_dataset(store: str | Path) -> "InMemoryDataset":
    """A PyTorch Geometric `Data` for each structure of a store, with its converged labels."""
    from polyhpc.learn import dataset

    return dataset.pyg_dataset(store)


def predict(
    run: str | Path,
    structures: Structure | Iterable[Structure],
    fields_kA_m: ArrayLike = DEFAULT_FIELDS_KA_M,
    cell_nm: float | tuple[float, float, float] | None = None,
) -> pd.DataFrame:
    """λeff from a run's folder or from "terfenol-d", a row for each structure and field.

    `uncertainty` is the half-width of a 90% interval. It holds only where `outside`, the list of
    ways in which a case is unlike the training data, is empty. Where there is no interval,
    `uncertainty` is NaN and `no_interval` says why.
    """
    from polyhpc.learn import predict as prediction

    many = [structures] if isinstance(structures, Structure) else structures
    return prediction.predict(run, map(_loaded, many), _fields(fields_kA_m), cell_nm)


def _loaded(structure: Structure) -> Microstructure:
    return structure if isinstance(structure, Microstructure) else load(structure)


def _fields(fields_kA_m: ArrayLike) -> list[float]:
    try:
        return np.asarray(fields_kA_m, dtype=float).ravel().tolist()
    except (TypeError, ValueError):
        raise InputError(f"fields_kA_m: give numbers, not {fields_kA_m!r:.60}.") from None
