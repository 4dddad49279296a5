"""Feeds a stream of structures through the slots of the torch back end."""

import itertools
from collections import deque
from collections.abc import Iterable, Iterator

import torch

from polyhpc.errors import InputError
from polyhpc.limits import available_bytes
from polyhpc.solver.backends.gpu import GpuBackend, bytes_per_slot
from polyhpc.solver.problem import Problem
from polyhpc.solver.protocol import Relaxation
from polyhpc.solver.result import FieldResult
from polyhpc.solver.settings import SolverSettings
from polyhpc.structure.microstructure import Microstructure

# Far past any GPU's cache already; more would only leave more slots idle at the end of a stream.
BATCH_VOXELS = 32 * 64**3
MAX_SLOTS = 256

Case = tuple[int, Microstructure]
Solved = tuple[int, list[FieldResult]]


def cuda_device() -> torch.device:
    if not torch.cuda.is_available():
        cause = "sees no GPU" if torch.version.cuda else "was built without CUDA (see `make cuda`)"
        raise InputError(f"device cuda: this torch {cause}; use a GPU node, or device cpu.")
    return torch.device("cuda")


def gpu_count() -> int:
    cuda_device()
    return torch.cuda.device_count()


def solve_in_batches(
    structures: Iterable[Microstructure],
    fields_kA_m: list[float],
    settings: SolverSettings,
    device: torch.device,
    slots: int | None = None,
) -> Iterator[Solved]:
    """Yield positions and results as they finish. Neighbours on the same grid share a batch."""

    def grid(case: Case) -> tuple[tuple[int, int, int], tuple[float, float, float]]:
        return case[1].shape, case[1].cell_edges_nm(settings.cell_nm)

    for (shape, cell_nm), cases in itertools.groupby(enumerate(structures), grid):
        problem = Problem(shape, cell_nm, settings)
        yield from _solve_shrinking(
            problem, cases, fields_kA_m, device, slots or slots_that_fit(problem, device)
        )


def slots_that_fit(problem: Problem, device: torch.device) -> int:
    if device.type == "cuda":
        torch.cuda.empty_cache()
        free_bytes, _ = torch.cuda.mem_get_info(device)
    else:
        free_bytes = available_bytes()
    fitting = int(0.8 * free_bytes) // bytes_per_slot(problem)
    return max(1, min(fitting, BATCH_VOXELS // problem.voxels, MAX_SLOTS))


def _solve_shrinking(
    problem: Problem,
    cases: Iterator[Case],
    fields_kA_m: list[float],
    device: torch.device,
    slots: int,
) -> Iterator[Solved]:
    """Out of memory, halve the batch and start the unfinished cases again."""
    waiting: deque[Case] = deque()
    while True:
        waiting.extend(itertools.islice(cases, max(0, slots - len(waiting))))
        slots = min(slots, len(waiting))
        loaded = {slot: waiting.popleft() for slot in range(slots)}
        try:
            yield from _solve(problem, loaded, waiting, cases, fields_kA_m, device)
            return
        except RuntimeError as error:
            # cuFFT allocates for itself, and reports failure in its own words.
            if not isinstance(error, torch.OutOfMemoryError) and "CUFFT_ALLOC" not in str(error):
                raise
            if slots == 1:
                raise InputError(
                    f"{loaded[0][1].name}: takes {bytes_per_slot(problem) / 1e9:.1f} GB, which "
                    "this GPU does not have free; solve it with device cpu on MPI ranks."
                ) from None
        waiting.extendleft(reversed(loaded.values()))
        slots //= 2
        torch.cuda.empty_cache()


def _solve(
    problem: Problem,
    loaded: dict[int, Case],
    waiting: deque[Case],
    cases: Iterator[Case],
    fields_kA_m: list[float],
    device: torch.device,
) -> Iterator[Solved]:
    """`loaded` always holds the unfinished case of each slot; a freed slot takes the next one."""
    backend = GpuBackend(problem, len(loaded), device)
    relaxation = Relaxation(backend, fields_kA_m)

    def begin(slot: int) -> None:
        backend.load(slot, loaded[slot][1])
        relaxation.begin(slot)

    for slot in loaded:
        begin(slot)
    while loaded:
        for slot, results in relaxation.advance():
            if slot not in relaxation.running:
                yield loaded.pop(slot)[0], results
                if case := waiting.popleft() if waiting else next(cases, None):
                    loaded[slot] = case
                    begin(slot)
