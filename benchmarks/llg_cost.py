"""What method llg costs on bench_random_64, at 600 kA/m from saturation.

python benchmarks/llg_cost.py [uniform|grain]
"""

import sys
from functools import partial

from common import REFERENCE, fft_unit_seconds, peak_megabytes

# isort: split
from polyhpc.core.case import Case
from polyhpc.solver.solve import solve, solve_bytes
from polyhpc.structure.formats import read_structure
from polyhpc.workflows.check.references import RELAX


def main(stiffness: str = "uniform") -> None:
    case_of = partial(Case.of, cell_nm=2, stiffness=stiffness)
    structure = read_structure(REFERENCE / "bench_random_64.npz")
    llg, relax = (case_of(structure, fields_kA_m=[600], method=name) for name in ("llg", "relax"))
    solve(case_of(read_structure(RELAX / "crystal_110.npz"), fields_kA_m=[1500], method="llg"))

    idle_mb = peak_megabytes()
    [stepped] = solve(llg)
    per_voxel = 1e6 * (peak_megabytes() - idle_mb) / structure.grain_ids.size
    allowed = solve_bytes(llg.outline) / structure.grain_ids.size
    [relaxed] = solve(relax)
    unit = fft_unit_seconds()
    for name, result in (("llg", stepped), ("relax", relaxed)):
        assert result.converged
        print(
            f"{name}: {1e6 * result.lambda_eff:.2f} ppm, {result.evaluations} evaluations, "
            f"{result.seconds / unit:.0f} F"
        )
    print(f"llg holds {per_voxel:.0f} bytes a voxel; the memory check allows for {allowed:.0f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
