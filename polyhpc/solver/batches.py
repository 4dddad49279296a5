"""Feeds a stream of cases to torch, in batches that fit the device's memory.

Each method's `gpu` module has `bytes_per_slot` and `solve_stream`. A *slot* holds one case.
"""

import itertools
from collections.abc import Iterable, Iterator

import torch

from polyhpc.core.case import Case, Outline
from polyhpc.core.quantities import Result
from polyhpc.errors import InputError
from polyhpc.solver.methods.domains import gpu as domains
from polyhpc.solver.methods.relax import gpu as relax
from polyhpc.support.machine import available_bytes

_METHODS = {"relax": relax, "domains": domains}
# Far past any GPU's cache already; more would only leave more slots idle at the end of a stream.
BATCH_VOXELS = 32 * 64**3
MAX_SLOTS = 256


def solve_in_batches(
    cases: Iterable[Case], device: torch.device, slots: int | None = None, **options: bool
) -> Iterator[tuple[int, list[Result]]]:
    """Yield each case's position and results as it finishes.

    Neighbours that differ only in their grains share a batch of at most `slots` cases. By
    default, the device's free memory sets that number. The `options` are the method's.
    """
    for outline, alike in itertools.groupby(enumerate(cases), lambda item: item[1].outline):
        yield from _solve_alike(outline, alike, device, slots, options)


def _solve_alike(
    outline: Outline,
    cases: Iterator[tuple[int, Case]],
    device: torch.device,
    slots: int | None,
    options: dict[str, bool],
) -> Iterator[tuple[int, list[Result]]]:
    """Out of memory, halve the batch and start the unfinished cases again."""
    method = _METHODS[outline.conditions.numerics.method]
    slot_bytes = method.bytes_per_slot(outline, **options)
    slots = slots or slots_that_fit(slot_bytes, outline.voxels, device)
    unfinished = dict(itertools.islice(cases, slots))
    while unfinished:
        slots, stream = padded_slots(len(unfinished), slots), _noting(unfinished, cases)
        name = next(iter(unfinished.values())).structure.name
        try:
            for position, results in method.solve_stream(outline, stream, slots, device, **options):
                del unfinished[position]
                yield position, results
        except RuntimeError as error:
            slots = fewer_slots(error, slots, name, slot_bytes)
        torch.cuda.empty_cache()
        unfinished.update(itertools.islice(cases, max(slots - len(unfinished), 0)))


def _noting(
    unfinished: dict[int, Case], others: Iterator[tuple[int, Case]]
) -> Iterator[tuple[int, Case]]:
    """The unfinished cases and then the others, each of which is added to them as it is taken."""
    yield from list(unfinished.items())
    for position, case in others:
        unfinished[position] = case
        yield position, case


def slots_that_fit(bytes_per_slot: int, voxels: int, device: torch.device) -> int:
    """How many cases of this size a batch should hold."""
    if device.type == "cuda":
        torch.cuda.empty_cache()
        free_bytes, _ = torch.cuda.mem_get_info(device)
    else:
        free_bytes = available_bytes()
    fitting = max(1, int(0.8 * free_bytes) // bytes_per_slot)
    # A power of two, so that a little more or less free memory does not compile again.
    return max(1, min(2 ** (fitting.bit_length() - 1), BATCH_VOXELS // voxels, MAX_SLOTS))


def padded_slots(cases: int, most_slots: int) -> int:
    """The batch for this many cases: 1, 4, 16 … or `most_slots`, since each size compiles anew."""
    slots = 1
    while slots < cases:
        slots *= 4
    return min(slots, most_slots)


def fewer_slots(error: RuntimeError, slots: int, name: str, bytes_per_slot: int) -> int:
    """Half the slots, if `error` is a lack of memory. Any other error is raised again."""
    # Inductor wraps what happens while it compiles. The driver and cuFFT have their own words.
    cause = getattr(error, "inner_exception", error)
    says_so = any(words in str(cause) for words in ("out of memory", "CUFFT_ALLOC"))
    if not (isinstance(cause, torch.OutOfMemoryError) or says_so):
        raise error
    if slots == 1:
        raise InputError(
            f"{name}: takes {bytes_per_slot / 1e9:.1f} GB, which this GPU does not have free; "
            "solve it with device cpu on MPI ranks."
        ) from None
    return slots // 2
