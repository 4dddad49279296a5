"""The CPU solver's speed and memory, as ratios within one run.

    python benchmarks/solver_speed.py          one core
    python benchmarks/solver_speed.py --mpi    also 128³ on two ranks, and mpi4py-fft's own PFFT

F is 16 planned float32 64³ real FFTs. Run it on a quiet machine.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from common import REFERENCE, bench_cases, best_seconds, fft_unit_seconds

# isort: split
import numpy as np

from polyhpc.core.case import Case
from polyhpc.solver.backends import launcher
from polyhpc.solver.backends.slab import Slab
from polyhpc.solver.solve import ranks_of, solve
from polyhpc.structure.formats import read_structure
from polyhpc.structure.microstructure import Microstructure


def case_of(
    structure: Microstructure, fields_kA_m: list[float], stiffness: str = "uniform"
) -> Case:
    return Case.of(structure, fields_kA_m=fields_kA_m, cell_nm=2, stiffness=stiffness)


def tiled(copies: int) -> Microstructure:
    structure = read_structure(REFERENCE / "bench_random_64.npz")
    return replace(structure, grain_ids=np.tile(structure.grain_ids, (copies,) * 3))


def both_sweeps(stiffness: str) -> tuple[float, int]:
    """The best of three, with all set-up but the reading of the files."""
    cases = [(read_structure(REFERENCE / case["structure"]), case) for case in bench_cases()]
    evaluations: list[int] = []

    def sweep() -> None:
        evaluations.clear()
        for structure, case in cases:
            results = solve(case_of(structure, case["fields_kA_m"], stiffness))
            assert all(result.converged for result in results)
            evaluations.extend(result.evaluations for result in results)

    return best_seconds(sweep, 3), sum(evaluations)


def peak_megabytes() -> float:
    """Not getrusage, which starts from the peak of the process that forked this one."""
    status = dict(line.split(":") for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e6


def measure_one_size(copies: int) -> None:
    """Runs in a process of its own, or one for each rank, so that its peak memory is its own."""
    comm = launcher.world()
    ranks = ranks_of(comm)
    small = replace(one := tiled(1), grain_ids=np.zeros((8, 8, 8), np.int32), euler=one.euler[:1])
    solve(case_of(small, [1000]), comm=comm)
    idle_mb = peak_megabytes()

    case = case_of(tiled(copies), [1000, 800]) if ranks.rank == 0 else None
    solve_seconds = best_seconds(lambda: solve(case, comm=comm), 2)
    figures = {"solve": solve_seconds, "peak": peak_megabytes()}
    figures["solver"] = figures["peak"] - idle_mb

    slab = Slab.of(case, ranks)
    state, gradient = slab.new_field(3), slab.new_field(3)
    slab.saturate(state, (1, 0, 0))
    figures["evaluation"] = best_seconds(lambda: slab.evaluate(state, 1, gradient), 40 // copies)
    if comm is not None:
        figures["pfft"] = pfft_seconds(comm, 64 * copies)
    worst = ranks.max(np.array(list(figures.values())))
    if ranks.rank == 0:
        print(json.dumps(dict(zip(figures, worst, strict=True))))


def pfft_seconds(comm: Any, cells: int) -> float:
    """The 16 transforms of an evaluation, and nothing else, through mpi4py-fft's PFFT."""
    from mpi4py_fft import PFFT

    fft = PFFT(comm, (cells,) * 3, dtype=np.float32, grid=(-1,), collapse=True)
    fft.forward.input_array[...] = 0
    return best_seconds(lambda: [(fft.forward(), fft.backward()) for _ in range(8)], 5)


def in_own_process(copies: int, ranks: int = 1) -> dict[str, float]:
    mpiexec = [Path(sys.executable).with_name("mpiexec"), "-n", str(ranks)] if ranks > 1 else []
    command = [*mpiexec, sys.executable, __file__, "--copies", str(copies)]
    return json.loads(subprocess.check_output(command))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mpi", action="store_true")
    parser.add_argument("--copies", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.copies:
        return measure_one_size(options.copies)

    unit = fft_unit_seconds()
    uniform, evaluations = both_sweeps("uniform")
    grain, grain_evaluations = both_sweeps("grain")
    small, large = in_own_process(1), in_own_process(2)
    unit = min(unit, fft_unit_seconds())
    print(f"F: {1e3 * unit:.1f} ms")
    print(f"one evaluation at 64³: {small['evaluation'] / unit:.2f} F")
    print(f"both sweeps: {uniform / unit:.0f} F ({uniform:.2f} s), {evaluations} evaluations")
    print(f"grain against uniform: {grain / uniform:.2f}×, {grain_evaluations} evaluations")
    print(f"64³ peaks at {small['peak']:.0f} MB, of which the solve is {small['solver']:.0f} MB")
    print(
        f"128³ against 64³: {large['evaluation'] / small['evaluation']:.1f}× an evaluation, "
        f"{large['peak'] / small['peak']:.1f}× the peak ({large['peak']:.0f} MB), "
        f"{large['solver'] / small['solver']:.1f}× the solve's own memory"
    )
    if options.mpi:
        shared = in_own_process(2, ranks=2)
        print(
            f"128³ on 2 ranks: a solve is {large['solve'] / shared['solve']:.2f}× as fast "
            f"({shared['solve']:.2f} s against {large['solve']:.2f} s), and an evaluation "
            f"{large['evaluation'] / shared['evaluation']:.2f}×; a rank peaks at "
            f"{shared['peak'] / large['peak']:.2f}× ({shared['peak']:.0f} MB), and the solve's own "
            f"memory is {shared['solver'] / large['solver']:.2f}×"
        )
        print(
            f"PFFT's 16 transforms take {shared['pfft'] / shared['evaluation']:.2f}× our evaluation"
        )


if __name__ == "__main__":
    main()
