"""The constants of a linear piezomagnetic model, about a working point."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.case import Request, VoxelSize
from polyhpc.core.load import LoadPath, direction_text
from polyhpc.core.material import Materials
from polyhpc.core.numerics import Numerics
from polyhpc.physics.observables import piezomagnetic_matrices
from polyhpc.solver.solve import Solver, solve
from polyhpc.structure.microstructure import Microstructure
from polyhpc.support.progress import Progress
from polyhpc.workflows.datasheet import preloaded_cases
from polyhpc.workflows.datasheet_settings import LineariseSettings
from polyhpc.workflows.side_by_side import solve_each


@dataclass(frozen=True, eq=False)
class Linearisation:
    """For small changes: strain = compliance σ + dᵀ H, and B = d σ + μ0 permeability H.

    Tensors run 11, 22, 33, 23, 13, 12 in the sample frame, with engineering shears.
    """

    field_kA_m: float
    compliance_1_GPa: NDArray[np.float64]
    """[6, 6], at fixed field."""
    d_nm_A: NDArray[np.float64]
    """[3, 6]"""
    permeability: NDArray[np.float64]
    """[3, 3], relative, and at fixed stress."""
    converged: bool
    conditions: dict[str, Any]
    """The method, material, boundary, preload and directions."""


def linearise(
    structure: Microstructure,
    settings: LineariseSettings,
    materials: Materials,
    size: VoxelSize,
    solver: Solver = solve,
) -> tuple[list[Linearisation], list[str]]:
    """Solve a free sample by method `domains` at each preload and field. Also returns cautions."""
    unloaded = Request(materials, LoadPath(), Numerics(method="domains")).on(structure, size)
    cases, found = (
        preloaded_cases(unloaded, settings, settings.fields_kA_m, settings.stress_mpa),
        [],
    )
    with Progress("point", len(cases) * len(settings.fields_kA_m), logged=False) as progress:
        sweeps = solve_each(cases, solver, lambda *_: progress.advance(), tangent=True)
    for case, results in zip(cases, sweeps, strict=True):
        about = case.conditions.summary()
        about |= {"field_direction": direction_text(case.load.field_direction)}
        for one in results:
            matrices = piezomagnetic_matrices(np.asarray(one.tangent))
            found.append(Linearisation(one.field_kA_m, *matrices, one.converged, about))
    cautions = size.cautions(structure)
    if not all(one.converged for one in found):
        cautions.append("Not every point converged; do not rely on those that did not.")
    return found, cautions
