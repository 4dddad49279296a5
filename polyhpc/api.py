"""polyhpc for notebooks and scripts. Keywords are the keys of a campaign file.

Bad input raises `polyhpc.errors.InputError`, which is a `ValueError`. Numba and torch load only
with the functions that need them.
"""

import tempfile
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from polyhpc.cards.exports.settings import ExportSettings
from polyhpc.cards.settings import CardSettings, FitSettings, LoopSettings, Mounting
from polyhpc.core.case import Request, VoxelSize
from polyhpc.core.load import DEFAULT_FIELDS_KA_M, LoadPath
from polyhpc.core.material import Materials
from polyhpc.core.numerics import Hardware, Numerics
from polyhpc.core.phases import UNASSIGNED
from polyhpc.errors import InputError
from polyhpc.store.reader import open_store as open_store
from polyhpc.store.records import label_table
from polyhpc.structure import generator
from polyhpc.structure.formats import read_structure, read_to_solve
from polyhpc.structure.formats.npz import require_npz, write_npz
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.read_options import ReadOptions
from polyhpc.structure.settings import GeneratorSettings
from polyhpc.support.progress import Progress
from polyhpc.support.progress import quiet as quiet
from polyhpc.support.settings import Settings, parse_together, plain_key
from polyhpc.workflows.datasheet_settings import CardUse, DatasheetSettings, LineariseSettings

if TYPE_CHECKING:
    from torch_geometric.data import InMemoryDataset

    from polyhpc.cards.card import Card
    from polyhpc.cards.fit import Fit
    from polyhpc.workflows.design import Design
    from polyhpc.workflows.linearise import Linearisation
    from polyhpc.workflows.stiffness import Stiffness

Structure = Microstructure | str | Path
"""A structure, or the path of its file."""
Table: TypeAlias = pd.DataFrame | str | Path
"""Columns whose headings give their units, or the path of a text file or workbook of such."""


def generate(seed: int = 1, index: int = 0, **settings: Any) -> Microstructure:
    """Structure `index` of a seed's series: `generate(grid=32, grains=50, texture="fibre")`."""
    chosen, reading = parse_together(settings, GeneratorSettings, ReadOptions)
    return generator.generate(chosen, seed, index, reading)


def load(path: str | Path, **options: Any) -> Microstructure:
    """Read a structure file or an EBSD map: `load("scan.dream3d", fill_unassigned=True)`."""
    return read_structure(path, ReadOptions.parse(options))


def save(structure: Microstructure, path: str | Path) -> None:
    """Write a .npz file, which every command reads."""
    require_npz(Path(path))
    write_npz(Path(path), structure)


def simulate(
    structure: Structure, fields_kA_m: ArrayLike = DEFAULT_FIELDS_KA_M, **settings: Any
) -> pd.DataFrame:
    """Solve in this process: `simulate(structure, [800, 400], stiffness="uniform")`.

    There is a row for each field in visiting order, with the columns of a store's labels and
    `grain_lambda`. A field that did not converge is marked in `converged`, and gives a warning.
    """
    from polyhpc.solver.solve import solve

    keys = settings | _lists(fields_kA_m=fields_kA_m)
    read, hardware, load, numerics, materials, size = _inputs(
        structure, keys, Hardware, LoadPath, Numerics
    )
    if hardware.ranks > 1:
        raise InputError("ranks: for MPI, run `mpiexec -n N polyhpc simulate` or a campaign.")
    if numerics.method == "stiffness":
        raise InputError("method: stiffness has no fields; call polyhpc.stiffness.")
    case = Request(materials, load, numerics).on(read, size)
    if caution := case.conditions.caution:
        _warn(caution)
    with Progress("field", len(load.fields_kA_m), logged=False) as progress:
        results = solve(case, hardware.device, report=lambda _: progress.advance())
    if unconverged := [result.field_kA_m for result in results if not result.converged]:
        _warn(
            f"{read.name} did not converge at {unconverged} kA/m; raise max_evaluations from "
            f"{case.numerics.most_evaluations}."
        )
    table = pd.DataFrame(label_table(results)[1])
    table.insert(0, "structure", read.name)
    table["grain_lambda"] = [result.grain_lambda for result in results]
    return table.assign(**case.conditions.summary())


def datasheet(
    structure: "Structure | Card",
    fields_kA_m: ArrayLike | None = None,
    stress_mpa: ArrayLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """An actuator's curves: `datasheet(rod, "0:200:41", [-7, -14], material="terfenol-d")`.

    There is a row for each preload and field, with `stroke` and the total `strain` (not in ppm),
    `flux_density_T`, `d33_nm_A`, `permeability`, `youngs_gpa` and `k33`. By default both lists suit
    the material. A card, or a structure `like` one, adds `cycle_stroke` and `loss_J_m3`, and takes
    `spring_gpa` and `demagnetising_factor`.
    """
    from polyhpc.workflows.datasheet_card import is_card, read_sheet

    keys = _lists(fields_kA_m=fields_kA_m, stress_mpa=stress_mpa) | settings
    if is_card(structure):
        sheet = read_sheet(structure, keys)
    else:
        from polyhpc.workflows import datasheet as workflow

        inputs = _inputs(cast(Structure, structure), keys, DatasheetSettings, CardUse)
        sheet = workflow.datasheet(*inputs)
    _warn(*sheet.cautions)
    return sheet.table


def card(structure: Structure, **settings: Any) -> "Card":
    """Solve a material card: `card(rod, direction=[1, 1, 0], like="terfenol-d-rod")`.

    Its `save(path)` writes the file. Functions that take a card also take that file's path.
    """
    from polyhpc.workflows import card as workflow

    found = workflow.card(*_inputs(structure, settings, CardSettings))
    _warn(*found.origin.cautions)
    return found


def fit(
    card: "Card | str | Path", *tables: Table, report: str | Path | None = None, **settings: Any
) -> "Fit":
    """Calibrate a card to measured curves: `fit(rod, "loop.xlsx", stress_mpa=-7.1).card`.

    The result's `calibration` has the numbers and each curve's errors. A poor fit gives a warning,
    lists its `faults`, and has no `card`. `report` names a .html page to write.
    """
    from polyhpc.cards import curves
    from polyhpc.cards import fit as fitting
    from polyhpc.cards.card import read_card
    from polyhpc.report.fit import write_fit_page

    chosen, uncalibrated = FitSettings.parse(settings), read_card(card)
    if not tables:
        raise InputError("fit needs a table of measurements, after the card.")
    with _as_files(tables) as paths:
        measured, notes = curves.read_curves(paths, chosen)
    found = fitting.fit(uncalibrated, measured, chosen)
    _warn(*notes, *found.faults)
    if report:
        write_fit_page(Path(report), found)
    return found


def loop(card: "Card | str | Path", path: Table | None = None, **settings: Any) -> pd.DataFrame:
    """A card's steady cycle, or its `path`: `loop(rod, bias=40, amplitude=20, stress_mpa=-10)`.

    docs/card.md lists the columns. The table's `attrs` hold the loss, and the coercivity and
    remanence where they apply.
    """
    from polyhpc.cards import paths
    from polyhpc.cards.card import read_card

    with _as_files([] if path is None else [path]) as files:
        keys = settings | {"path": next(iter(files), None)}
        found = paths.loop(read_card(card), *parse_together(keys, LoopSettings, Mounting))
    _warn(*found.cautions)
    found.table.attrs = dict(found.summary)
    return found.table


def linearise(
    structure: Structure, fields_kA_m: ArrayLike, stress_mpa: ArrayLike = 0, **settings: Any
) -> "Linearisation | list[Linearisation]":
    """A linear model about a working point: `linearise(rod, 50, -7).d_nm_A`.

    That is [3, 6], `compliance_1_GPa` is [6, 6] and `permeability` [3, 3]. Lists of fields or
    preloads give a list, with each field at the first preload, and so on.
    """
    from polyhpc.workflows import linearise as workflow

    keys = _lists(fields_kA_m=fields_kA_m, stress_mpa=stress_mpa) | settings
    found, cautions = workflow.linearise(*_inputs(structure, keys, LineariseSettings))
    _warn(*cautions)
    is_one = len(found) == 1 and np.ndim(fields_kA_m) == np.ndim(stress_mpa) == 0
    return found[0] if is_one else found


def export(
    card: "Card | str | Path",
    path: str | Path,
    to: str | None = None,
    stress_mpa: ArrayLike | None = None,
    **settings: Any,
) -> list[Path]:
    """Write a card for a finite-element program: `export(rod, "rod", "comsol", [0, -7])`.

    `path` is a folder, and `stress_mpa` chooses the curves. Returns the paths of the files.
    """
    from polyhpc.cards.card import read_card
    from polyhpc.cards.exports import folder

    keys = {"to": to} | _lists(stress_mpa=stress_mpa) | settings
    paths, cautions = folder.export(read_card(card), Path(path), ExportSettings.parse(keys))
    _warn(*cautions)
    return paths


def stiffness(structure: Structure, **settings: Any) -> "Stiffness":
    """The effective elastic constants: `stiffness(rod, material="iron").stiffness_gpa`.

    That, `voigt_gpa` and `reuss_gpa` are [6, 6], in the order xx, yy, zz, yz, xz, xy.
    """
    from polyhpc.workflows import stiffness as workflow

    found = workflow.stiffness(*_inputs(structure, settings))
    if not found.converged:
        _warn(f"{found.structure} did not converge.")
    return found


def pyg_dataset(store: str | Path, where: Iterable[str] | str = ()) -> "InMemoryDataset":
    """A PyTorch Geometric `Data` for each structure of a store, with its converged labels.

    `where` selects labels, as in `"stress_mpa=-7"`; those chosen must be of one kind.
    """
    from polyhpc.learn.data import dataset

    return dataset.pyg_dataset(store, where)


def predict(
    run: str | Path,
    structures: Structure | Iterable[Structure],
    fields_kA_m: ArrayLike | None = None,
    cell_nm: ArrayLike | None = None,
    stress_mpa: ArrayLike | None = None,
    **settings: Any,
) -> pd.DataFrame:
    """What a model has learned: `predict("terfenol-d-bulk", rod, "0:200:41", stress_mpa=-7)`.

    `run` is a run's folder or a shipped model. There is a row for each structure, preload and
    field. `NAME_uncertainty` is the half-width of a 90% interval, and `uncertainty` is λeff's. They
    hold only where `outside`, the list of ways in which a case is unlike the training data, is
    empty. Where a learned quantity has no interval, it is NaN and `no_interval` says why.
    """
    from polyhpc.learn.prediction import predict as prediction

    many = [structures] if isinstance(structures, Structure) else structures
    own = [key for key in settings if plain_key(key) in ReadOptions.model_fields]
    reading = ReadOptions.parse({key: settings.pop(key) for key in own})
    keys = _lists(fields_kA_m=fields_kA_m, stress_mpa=stress_mpa, cell_nm=cell_nm) | settings
    return prediction.predict(run, (_loaded(one, reading) for one in many), **keys)


def design(
    run: str | Path,
    fields_kA_m: ArrayLike | None = None,
    stress_mpa: ArrayLike | None = None,
    **settings: Any,
) -> "Design":
    """The best fibre texture: `design("terfenol-d-bulk", 50, -7, maximise="stroke")`.

    `maximise` may be a function of a working point's row: `lambda row: row.stroke * row.k33`.
    The result has the winner's `structure`, its figures in `best`, a table of `candidates`, and
    its `sensitivity`; with `compare` or `like`, also `compared` or `card`.
    """
    from polyhpc.workflows import design as workflow
    from polyhpc.workflows.design_settings import DesignSettings

    keys = _lists(fields_kA_m=fields_kA_m, stress_mpa=stress_mpa) | settings
    found = workflow.design(run, DesignSettings.parse(keys))
    _warn(*found.cautions)
    return found


@contextmanager
def _as_files(tables: Iterable[Table]) -> Iterator[list[Path]]:
    """A frame is written out, so that its headings and units are read as a file's are."""
    with tempfile.TemporaryDirectory() as folder:
        paths = []
        for number, table in enumerate(tables, 1):
            if isinstance(table, pd.DataFrame):
                paths.append(Path(folder, f"table-{number}.csv"))
                table.to_csv(paths[-1], index=False)
            else:
                paths.append(Path(table))
        yield paths


def _warn(*sentences: str) -> None:
    for sentence in sentences:
        warnings.warn(sentence, RuntimeWarning, stacklevel=3)


def _lists(**lists: ArrayLike | None) -> dict[str, Any]:
    return {key: _numbers(values, key) for key, values in lists.items() if values is not None}


def _inputs(structure: Structure, keys: dict[str, Any], *models: type[Settings]) -> list[Any]:
    """What a workflow takes: the structure, a value of each model, the materials and the size."""
    *own, materials, size, reading = parse_together(
        keys, *models, Materials, VoxelSize, ReadOptions
    )
    if not isinstance(structure, Microstructure):
        return [read_to_solve(structure, reading, materials), *own, materials, size]
    if str(UNASSIGNED) in materials.by_phase and structure.grain_phases().all():
        message = (
            f"{structure.name} has no phase 0 to give a material; `load` keeps a file's "
            "unassigned voxels only with keep_unassigned=True."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=3)
    return [_loaded(structure, reading), *own, materials, size]


def _loaded(structure: Structure, reading: ReadOptions) -> Microstructure:
    if not isinstance(structure, Microstructure):
        return read_structure(structure, reading)
    reading.require_only((), "is for reading a file, as `load` does")
    return structure


def _numbers(given: ArrayLike, key: str) -> Any:
    """A plain list from an array. Text such as "0:200:41" is left to the settings."""
    try:
        return given if isinstance(given, str) else np.ravel(given).tolist()
    except ValueError:
        raise InputError(f"{key}: give numbers, not {given!r:.60}.") from None
