"""The domain model's back end in torch: a batch of cases of one grid, on one device."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from polyhpc.core.case import Case
from polyhpc.core.quantities import Result
from polyhpc.solver.backends import torch_tools
from polyhpc.solver.backends.torch_tools import fused, volume_mean
from polyhpc.solver.methods.domains.newton import Newton
from polyhpc.solver.methods.domains.problem import DomainProblem
from polyhpc.solver.physics import mixture, sphere
from polyhpc.solver.physics.composite import Composite
from polyhpc.solver.physics.mixture import Mixture, Mixtures
from polyhpc.structure.orientation import from_bunge

# Beside its fields, a batch needs new ones from a formula, the transforms, and the moments' sums.
_TIMES_THE_CPUS_MEMORY = 2
# Directions are summed for this many pairs of a voxel and a patch at a time.
_PAIRS_AT_ONCE = {"cuda": 2**22, "cpu": 2**15}


def solve_in_batches(
    cases: Iterable[Case], device: torch.device, slots: int | None = None
) -> Iterator[tuple[int, list[Result]]]:
    """Yield each case's position and results.

    Neighbours that differ only in their grains share a batch of at most `slots` cases. By
    default, the device's free memory sets that number.
    """
    for outline, alike in itertools.groupby(enumerate(cases), lambda item: item[1].outline):
        problem = DomainProblem(outline)
        slot_bytes = _TIMES_THE_CPUS_MEMORY * problem.bytes_per_voxel * outline.voxels
        size = slots or torch_tools.slots_that_fit(slot_bytes, outline.voxels, device)
        waiting: list[tuple[int, Case]] = []
        while waiting := [*waiting, *itertools.islice(alike, max(size - len(waiting), 0))]:
            positions, batch = zip(*waiting[:size], strict=True)
            try:
                solved = _solve(problem, batch, device)
            except RuntimeError as error:
                size = torch_tools.fewer_slots(
                    error, len(batch), batch[0].structure.name, slot_bytes
                )
            else:
                yield from zip(positions, solved, strict=True)
                del waiting[:size]


def _solve(
    problem: DomainProblem, cases: Sequence[Case], device: torch.device
) -> list[list[Result]]:
    composites, newton = [*map(Composite.of, cases)], Newton(GpuBackend(problem, cases, device))
    by_field = [newton.results(field_kA_m) for field_kA_m in problem.load.path_kA_m]
    return [
        [*map(composite.described, results)]
        for composite, *results in zip(composites, *by_field, strict=True)
    ]


class GpuBackend:
    """See `interface.Backend`. A field is indexed [component, slot, x, y, z]."""

    def __init__(self, problem: DomainProblem, cases: Sequence[Case], device: torch.device) -> None:
        self.problem, self.slots, self._device = problem, len(cases), device
        structures = [case.structure for case in cases]
        self._constants = self._tensor(problem.constants)
        self._axes = torch_tools.spectral_axes(problem.axes, self._tensor)
        self._grain_ids = [torch.tensor(one.grain_ids, device=device) for one in structures]
        of_grains = (self._tensor(from_bunge(one.euler).as_quat().T) for one in structures)
        self.orientation = torch.stack(
            [table[:, ids] for table, ids in zip(of_grains, self._grain_ids, strict=True)], dim=1
        )
        places = (torch.tensor(case.grain_materials(), device=device) for case in cases)
        self._places = torch.stack(
            [table[ids] for table, ids in zip(places, self._grain_ids, strict=True)]
        )
        self._by_voxel = functools.lru_cache(maxsize=1)(self._constants_of)

    def _constants_of(self, c: Mixtures) -> Tensor:
        return self._tensor(c[0]) if len(c) == 1 else self._tensor(c).T[:, self._places]

    def _tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self._device)

    def zeros(self, rows: int) -> Tensor:
        return self.orientation.new_zeros((rows, self.slots, *self.problem.shape))

    def clear(self, field: Tensor) -> None:
        field.zero_()

    def run(
        self,
        formula: Callable[..., Any],
        c: Mixtures,
        numbers: Sequence[ArrayLike],
        inputs: tuple[Tensor, ...],
        outputs: tuple[Tensor, ...],
    ) -> NDArray[np.float64]:
        per_slot = self._tensor(np.array([np.broadcast_to(one, self.slots) for one in numbers]))
        written, means = _on_tensors(formula)(
            self._by_voxel(c), per_slot[..., None, None, None], inputs
        )
        for field, rows in zip(outputs, written, strict=True):
            field.copy_(rows)
        # As many terms as on the CPU.
        return np.pad(means.cpu().numpy(), ((0, 16 - len(means)), (0, 0)))

    def respond(self, sources: Tensor, out: Tensor) -> None:
        out.copy_(torch_tools.convolve(sources, torch_tools.respond, self._axes, self._constants))

    def sum_directions(self, c: Mixtures, drive: Tensor, moments: Tensor) -> NDArray[np.bool_]:
        drives, sums = drive.view(8, -1), moments.view(25, -1)
        places = self._places.view(-1)
        own = self._tensor([one.curvature for one in c])[places]
        curvature = own + mixture.curvature(drives.unbind())
        served = self._tensor([sphere.curvature_served(n) for n in range(sphere.LEVELS - 1)])
        kinds = places * sphere.LEVELS + torch.bucketize(curvature, served)
        for kind in kinds.unique().tolist():
            place, number = divmod(kind, sphere.LEVELS)
            if not c[place].sharpness:
                continue
            points, centres, radius = _level(number, c[place].k1, c[place].k2, self._device)
            at_once = max(_PAIRS_AT_ONCE[self._device.type] // centres.shape[1], 1)
            for voxels in (kinds == kind).nonzero()[:, 0].split(at_once):
                depth = sphere.deepest_centre(curvature[voxels, None], radius)
                sums[:, voxels] = _moments(drives[:, voxels, None], depth, points, centres)
        largest = curvature.view(self.slots, -1).amax(dim=1)
        return (largest <= sphere.MOST_CURVATURE).cpu().numpy()

    def grain_means(self, field: Tensor, row: int, slot: int) -> NDArray[np.float64]:
        ids = self._grain_ids[slot].flatten()
        return (ids.bincount(field[row, slot].flatten().double()) / ids.bincount()).cpu().numpy()


@functools.cache
def _on_tensors(formula: Callable[..., Any]) -> Callable[..., Any]:
    compiled = fused(formula)

    def call(c: Tensor, numbers: Tensor, inputs: tuple[Tensor, ...]) -> tuple[list[Tensor], Tensor]:
        fields = (field.unbind() for field in inputs)
        written, terms = compiled(Mixture(*c.unbind()), numbers.unbind(), *fields)  # type: ignore[arg-type]
        return [torch.stack(rows) for rows in written], torch.stack([*map(volume_mean, terms)])

    return call


@functools.lru_cache(maxsize=128)
def _level(number: int, k1: float, k2: float, device: torch.device) -> tuple[Tensor, Tensor, float]:
    points, centres, radius = sphere.level(number, k1, k2)
    return torch.tensor(points, device=device), torch.tensor(centres, device=device), radius


def _moments(drives: Tensor, depth: Tensor, points: Tensor, centres: Tensor) -> Tensor:
    """[25, voxels], from drives [8, voxels, 1] and the tables of one `sphere.Level`."""
    even, odd = mixture.exponents(centres[:3].unbind(), drives.unbind())  # type: ignore[arg-type]
    heights = even + centres[3] + odd.abs()
    top = heights.amax(dim=1, keepdim=True)
    voxel, patch = (heights > top - depth).nonzero().unbind(dim=1)
    terms = _patch_sums(points[:, patch], drives[:, voxel], top[voxel])
    sums = terms.new_zeros((25, len(top))).index_add_(1, voxel, terms)
    return sums / mixture.total_weight(sums.unbind())


@functools.partial(torch.compile, dynamic=True)
def _patch_sums(points: Tensor, drives: Tensor, top: Tensor) -> Tensor:
    a: Any = points[:3].unbind()
    even, odd = mixture.exponents(a, drives.unbind())
    even = even + points[3] - top
    terms = mixture.moment_terms(a, (even + odd).exp(), (even - odd).exp())
    return torch.stack([term.sum(dim=1) for term in terms])
