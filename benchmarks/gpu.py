"""Labels a second from the torch back end, and its memory bandwidth beside a plain copy.

    python benchmarks/gpu.py [--structures 492] [--grid 64] [--device cuda] [--profile]

Needs torch, NumPy, SciPy, pydantic, PyYAML and psutil. Compilation is left out of the times.
"""

import argparse
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch
from common import REFERENCE, bench_cases, best_seconds

from polyhpc.core.case import Case
from polyhpc.core.load import DEFAULT_FIELDS_KA_M
from polyhpc.solver.backends.gpu import bytes_per_slot
from polyhpc.solver.backends.torch_tools import slots_that_fit
from polyhpc.solver.methods.relax.batches import solve_in_batches
from polyhpc.solver.methods.relax.minimiser import POINTS
from polyhpc.solver.physics.problem import Problem
from polyhpc.structure.formats import read_structure
from polyhpc.structure.generator import generate
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.settings import GeneratorSettings


def least_bytes_per_iteration(problem: Problem) -> int:
    """Each kernel reads its inputs and writes its outputs once; an FFT counts as one kernel."""
    c = problem.components
    convolutions = (8 + 3) * 2 * 3
    voxel_kernels = (c + 4 + 8) + (c + 4 + 8 + c)
    history = (2 * POINTS + 1) * c + (2 * POINTS + 2) * c
    return 4 * problem.voxels * (convolutions + voxel_kernels + history)


def copy_bytes_per_second(device: torch.device) -> float:
    source = torch.rand(2**28 if device.type == "cuda" else 2**25, device=device)
    target = torch.empty_like(source)

    def copy_ten_times() -> None:
        for _ in range(10):
            target.copy_(source)
        target[0].item()

    return 10 * 2 * source.nbytes / best_seconds(copy_ten_times, 5)


def measure(
    title: str, structures: list[Microstructure], stiffness: str, options: argparse.Namespace
) -> None:
    case_of = partial(Case.of, cell_nm=2, stiffness=stiffness)
    cases = [case_of(structure) for structure in structures]
    problem = Problem(cases[0].outline)
    slots = min(
        len(structures),
        options.slots or slots_that_fit(bytes_per_slot(problem), problem.voxels, options.device),
    )
    solve = partial(solve_in_batches, device=options.device, slots=slots)
    short = [case_of(one, fields_kA_m=DEFAULT_FIELDS_KA_M[:2]) for one in structures[:slots]]
    list(solve(short))

    started = time.perf_counter()
    results = [result for _, sweep in solve(cases) for result in sweep]
    seconds = time.perf_counter() - started
    evaluations = sum(result.evaluations for result in results)
    print(
        f"{title}, {stiffness}, {slots} at once: {len(results)} labels in {seconds:.2f} s, "
        f"{len(results) / seconds:.0f} a second, {1e3 * seconds / len(results):.2f} ms each; "
        f"{sum(result.converged for result in results)} converged; "
        f"{evaluations / len(results):.1f} evaluations a label; "
        f"{evaluations * least_bytes_per_iteration(problem) / seconds / 1e9:.0f} GB/s",
        flush=True,
    )
    if options.profile:
        with torch.profiler.profile() as profile:
            list(solve(short))
        print(profile.key_averages().table("self_device_time_total", row_limit=30))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--structures", type=int, default=492)
    parser.add_argument("--grid", type=int, default=64)
    parser.add_argument("--device", type=torch.device, default="cuda")
    parser.add_argument("--stiffness", nargs="+", default=["uniform", "grain"])
    parser.add_argument("--slots", type=int)
    parser.add_argument("--profile", action="store_true")
    options = parser.parse_args()

    recipe = GeneratorSettings.parse({"grid": options.grid, "texture": "mixed"})
    with ProcessPoolExecutor() as pool:
        mixed = list(pool.map(partial(generate, recipe, 1), range(options.structures)))
    hard = [read_structure(REFERENCE / case["structure"]) for case in bench_cases()]

    name = torch.cuda.get_device_name() if options.device.type == "cuda" else "CPU"
    print(f"{name}: a copy moves {copy_bytes_per_second(options.device) / 1e9:.0f} GB/s")
    for stiffness in options.stiffness:
        measure(f"mixed textures, {options.grid}³", mixed, stiffness, options)
        if options.grid == 64:
            measure("bench.json", hard * max(1, options.structures // 4), stiffness, options)


if __name__ == "__main__":
    main()
