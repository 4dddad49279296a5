"""Method `domains`: each voxel holds a mixture of domains, as in grains of micrometres and more.

docs/domains.md gives the model, and `methods.interface` describes these functions.
"""

from collections.abc import Iterator
from typing import Any

from polyhpc.core.case import Outline
from polyhpc.solver.backends.grains import Grains
from polyhpc.solver.composite import Composite
from polyhpc.solver.methods.domains.problem import DomainProblem
from polyhpc.solver.methods.domains.state import State
from polyhpc.solver.methods.domains.sweep import solve_steps
from polyhpc.solver.methods.interface import Solution

OPTIONS: tuple[str, ...] = ("slopes", "tangent")


def solve_bytes(outline: Outline, **options: Any) -> int:
    return DomainProblem(outline).bytes_per_voxel(**options) * outline.voxels


def steps(grains: Grains, **options: Any) -> Iterator[Solution]:
    """With `slopes`, results have d33 and the like, and no voxels. `tangent` adds the whole 9×9."""
    from polyhpc.solver.methods.domains.cpu import CpuDomainBackend

    slopes, tangent = (options.get(key, False) for key in OPTIONS)
    composite = grains.of_case(lambda case: Composite.of(case, along_every_axis=tangent))
    backend = CpuDomainBackend(grains)
    state = State(backend)
    for [result] in solve_steps(state, slopes, tangent):
        fields = state.eigenstate, state.unknowns.sources
        voxels = None if slopes or tangent else backend.voxel_fields(*fields)
        yield composite.described(result), voxels
