"""The domain model's back end in torch: a batch of cases of one grid, on one device."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from polyhpc.core.case import Case, Outline
from polyhpc.core.quantities import Result
from polyhpc.physics import mixture, sphere
from polyhpc.physics.mixture import Mixture, Mixtures
from polyhpc.solver.backends import torch_tools
from polyhpc.solver.backends.torch_tools import fused, stacked, volume_mean
from polyhpc.solver.composite import Composite
from polyhpc.solver.methods.domains import torch_moments
from polyhpc.solver.methods.domains.problem import DomainProblem
from polyhpc.solver.methods.domains.state import State
from polyhpc.solver.methods.domains.sweep import solve_steps
from polyhpc.structure.orientation import from_bunge

# Beside its fields, a batch needs new ones from a formula, the transforms, and the moments' sums.
_TIMES_THE_CPUS_MEMORY = 2


def bytes_per_slot(outline: Outline, **options: bool) -> int:
    on_cpu = DomainProblem(outline).bytes_per_voxel(**options) * outline.voxels
    return _TIMES_THE_CPUS_MEMORY * on_cpu


def solve_stream(
    outline: Outline,
    cases: Iterator[tuple[int, Case]],
    slots: int,
    device: torch.device,
    **options: bool,
) -> Iterator[tuple[int, list[Result]]]:
    """Yield each case's number and results, a whole batch at a time."""
    problem = DomainProblem(outline)
    while batch := dict(itertools.islice(cases, slots)):
        solved = _solve(problem, [*batch.values()], slots, device, **options)
        yield from zip(batch, solved, strict=True)


def _solve(
    problem: DomainProblem,
    cases: Sequence[Case],
    slots: int,
    device: torch.device,
    slopes: bool = False,
    tangent: bool = False,
) -> list[list[Result]]:
    """Spare slots repeat the last case, so they need no more steps than it does."""
    composites = [Composite.of(case, along_every_axis=tangent) for case in cases]
    padded = [*cases, *[cases[-1]] * (slots - len(cases))]
    state = State(GpuDomainBackend(problem, padded, device))
    by_field = [results[: len(cases)] for results in solve_steps(state, slopes, tangent)]
    return [
        [*map(composite.described, results)]
        for composite, *results in zip(composites, *by_field, strict=True)
    ]


class GpuDomainBackend:
    """See `interface.DomainBackend`. A field is indexed [component, slot, x, y, z].

    A field is written by handing it the memory of the result, which saves a copy.
    """

    def __init__(self, problem: DomainProblem, cases: Sequence[Case], device: torch.device) -> None:
        self.problem, self.slots, self._device = problem, len(cases), device
        structures = [case.structure for case in cases]
        self._constants = self._tensor(problem.constants)
        self._axes = torch_tools.spectral_axes(problem.axes, self._tensor)
        self._grain_ids = [torch.tensor(one.grain_ids, device=device) for one in structures]
        self._grain_voxels = [one.voxels() for one in structures]
        of_grains = (self._tensor(from_bunge(one.euler).as_quat().T) for one in structures)
        self.orientation = torch.stack(
            [table[:, ids] for table, ids in zip(of_grains, self._grain_ids, strict=True)], dim=1
        )
        places = (torch.tensor(case.grain_materials(), device=device) for case in cases)
        self._places = torch.stack(
            [table[ids] for table, ids in zip(places, self._grain_ids, strict=True)]
        )
        self._served = self._tensor([sphere.curvature_served(n) for n in range(sphere.LEVELS - 1)])
        self._mixtures: Mixtures = ()

    def _by_voxel(self, c: Mixtures) -> Tensor:
        """The rows of `Mixture`: numbers for one material, and fields for several."""
        if c != self._mixtures:
            table = self._tensor(c).T
            self._mixtures = c
            self._rows = table[:, 0] if len(c) == 1 else table[:, self._places].contiguous()
        return self._rows

    def _tensor(self, values: Any) -> Tensor:
        # A blocking copy would wait for every kernel that is under way.
        return torch.tensor(values, dtype=torch.float32).to(self._device, non_blocking=True)

    def zeros(self, rows: int) -> Tensor:
        return self.orientation.new_zeros((rows, self.slots, *self.problem.shape))

    def clear(self, field: Tensor) -> None:
        field.zero_()

    def run(
        self,
        formula: Callable[..., Any],
        c: Mixtures,
        numbers: ArrayLike,
        inputs: tuple[Tensor, ...],
        outputs: tuple[Tensor, ...],
    ) -> NDArray[np.float64]:
        padded = np.zeros((9, self.slots))
        padded.T[:, : len(np.asarray(numbers))] = np.transpose(numbers)
        per_slot = self._tensor(padded)
        written, means = _on_tensors(formula, self._by_voxel(c), per_slot, inputs)
        for field, rows in zip(outputs, written, strict=True):
            _hand_over(field, rows)
        # As many terms as on the CPU.
        return np.pad(means.cpu().numpy(), ((0, 16 - len(means)), (0, 0)))

    def respond(self, sources: Tensor, out: Tensor) -> None:
        response = torch_tools.convolve(sources, torch_tools.respond, self._axes, self._constants)
        _hand_over(out, response)

    def sum_directions(
        self, c: Mixtures, coefficients: Tensor, moments: Tensor
    ) -> NDArray[np.bool_]:
        curvature, kinds = _kinds(self._by_voxel(c), coefficients, self._places, self._served)
        flat, sums, curvatures = coefficients.view(8, -1), moments.view(25, -1), curvature.view(-1)
        kinds, order = kinds.view(-1).sort(stable=True)
        present, counts = torch.stack(kinds.unique_consecutive(return_counts=True)).tolist()
        for kind, of_kind in zip(present, order.split(counts), strict=True):
            place, number = divmod(kind, sphere.LEVELS)
            if c[place].inverse_smoothing:
                level = torch_moments.level(number, c[place].k1, c[place].k2, self._device)
                for voxels in of_kind.split(level.voxels_at_once):
                    sums[:, voxels] = torch_moments.moments(flat, curvatures, voxels, level)
        largest = curvature.view(self.slots, -1).amax(dim=1)
        return (largest <= sphere.MOST_CURVATURE).cpu().numpy()

    def grain_means(self, field: Tensor, row: int, slot: int) -> NDArray[np.float64]:
        ids, voxels = self._grain_ids[slot].flatten(), self._grain_voxels[slot]
        values = field[row, slot].flatten().double()
        return values.new_zeros(len(voxels)).index_add_(0, ids, values).cpu().numpy() / voxels


def _hand_over(field: Tensor, result: Tensor) -> None:
    field.set_(result)  # type: ignore[call-overload]


@fused
def _on_tensors(
    formula: Callable[..., Any], c: Tensor, numbers: Tensor, inputs: tuple[Tensor, ...]
) -> tuple[list[Tensor], Tensor]:
    """The fields that a formula writes, and the means of its terms, from `numbers` [9, slots]."""
    fields = [field.unbind() for field in inputs]
    constants = Mixture(*c.unbind())  # type: ignore[arg-type]
    written, terms = formula(constants, numbers[..., None, None, None].unbind(), *fields)
    return [stacked(rows) for rows in written], torch.stack([volume_mean(term) for term in terms])


@fused
def _kinds(
    c: Tensor, coefficients: Tensor, places: Tensor, served: Tensor
) -> tuple[Tensor, Tensor]:
    """Each voxel's curvature, and one number for its material and the level that serves it."""
    curvature = Mixture(*c.unbind()).curvature + mixture.curvature(coefficients.unbind())  # type: ignore[arg-type]
    return curvature, (places * sphere.LEVELS + torch.bucketize(curvature, served)).int()
