"""Takes a state through the steps of its case's load."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.constants import mu_0

from polyhpc.core.load import uniaxial
from polyhpc.core.quantities import Result
from polyhpc.errors import InputError
from polyhpc.physics import observables
from polyhpc.solver.methods.domains.equilibrium import equilibrate
from polyhpc.solver.methods.domains.state import State
from polyhpc.solver.methods.domains.tangent import tangent


def solve_steps(
    state: State, slopes: bool = False, whole_tangent: bool = False
) -> Iterator[list[Result]]:
    """Yield each slot's result at each field in turn, while the state is at that field."""
    load = state.problem.load
    if (slopes or whole_tangent) and load.boundary != "free":
        raise InputError("boundary: slopes are taken at a fixed stress, so they need free.")
    axial = np.zeros((2, 9))
    axial[0, :3], axial[1, 3:] = load.field_direction, uniaxial(1, load.field_direction)
    for field_kA_m, step in zip(load.path_kA_m, load.steps, strict=True):
        began = time.perf_counter()
        results = equilibrate(state, step)
        if slopes or whole_tangent:
            matrices, solved = tangent(state) if whole_tangent else tangent(state, axial)
            for slot, (result, matrix) in enumerate(zip(results, matrices, strict=True)):
                along = axial @ matrix @ axial.T if whole_tangent else matrix
                (permeability, coupling), (_, compliance) = along.tolist()
                found = observables.slopes(permeability - mu_0, coupling, compliance)
                found["converged"] = result.converged and bool(solved[slot])
                whole = matrix if whole_tangent else None
                results[slot] = replace(result, values={**result.values, **found}, tangent=whole)
        seconds = (time.perf_counter() - began) / len(results)
        yield [
            replace(one, values={"field_kA_m": field_kA_m, **one.values, "seconds": seconds})
            for one in results
        ]
