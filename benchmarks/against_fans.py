"""`stiffness` beside FANS, on one core: a spherical pore of radius 0.4 in an isotropic solid.

    python benchmarks/against_fans.py PATH/TO/FANS      # `fans` is on conda-forge

Each program's error is measured from its own converged stiffness, as a share of C11. polyhpc runs
at its default, and FANS at the loosest tolerance that is as accurate, and then at that for 0.1%.
Each time is for one of the six loads. FANS's is what it reports for its iterations alone, and
polyhpc's includes its set-up.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path
from statistics import median
from unittest.mock import patch

import common  # noqa: F401  (one thread)
import h5py
import numpy as np

import polyhpc
from polyhpc.solver.methods.stiffness import loads
from polyhpc.structure.microstructure import Microstructure

YOUNGS_GPA, POISSON = 75.0, 0.3
# FANS has Mandel's scaling, and the shears in the order xy, xz, yz.
MANDEL, ORDER = np.sqrt([1, 1, 1, 2, 2, 2]), [0, 1, 2, 5, 4, 3]


def pore(voxels: int) -> np.ndarray:
    x = (np.arange(voxels) + 0.5) / voxels - 0.5
    return (x[:, None, None] ** 2 + x[:, None] ** 2 + x**2 < 0.4**2).astype(np.uint16)


def ours(ids: np.ndarray) -> tuple[np.ndarray, float]:
    structure = Microstructure(ids, np.zeros((2, 3)), phase=np.array([1, 0]))
    found = polyhpc.stiffness(structure, material={"youngs_gpa": YOUNGS_GPA, "poisson": POISSON})
    return found.stiffness_gpa, found.seconds / 6


def fans(program: str, ids: np.ndarray, tolerance: float) -> tuple[np.ndarray, float]:
    moduli = {
        "bulk_modulus": [YOUNGS_GPA / (3 - 6 * POISSON), 0],
        "shear_modulus": [YOUNGS_GPA / (2 + 2 * POISSON), 0],
    }
    settings = {
        "microstructure": {"filepath": "pore.h5", "datasetname": "/pore", "L": [1, 1, 1]},
        "problem_type": "mechanical",
        "strain_type": "small",
        "materials": [
            {"phases": [0, 1], "matmodel": "LinearElasticIsotropic", "material_properties": moduli}
        ],
        "FE_type": "HEX8",
        "method": "cg",
        "error_parameters": {"measure": "L2", "type": "relative", "tolerance": tolerance},
        "n_it": 1000,
        "macroscale_loading": np.eye(6)[:, None].tolist(),
        "results": ["stress_average"],
    }
    with tempfile.TemporaryDirectory() as name:
        folder, stresses = Path(name), {}
        with h5py.File(folder / "pore.h5", "w") as file:
            file["pore"] = ids
        (folder / "input.json").write_text(json.dumps(settings))
        log = subprocess.check_output([program, "input.json", "out.h5"], cwd=folder, text=True)
        with h5py.File(folder / "out.h5") as file:
            file.visititems(
                lambda key, item: stresses.update({key: item[()]} if "stress_av" in key else {})
            )
    mandel = np.array([stresses[key].ravel() for key in sorted(stresses)])
    seconds = sum(map(float, re.findall(r"# Total Time \.+ +([\d.]+)", log)))
    return (mandel / np.outer(MANDEL, MANDEL))[ORDER][:, ORDER], seconds / 6


def error(stiffness: np.ndarray, converged: np.ndarray) -> float:
    return np.abs(stiffness - converged).max() / converged[0, 0]


def compare(program: str, voxels: int, rounds: int) -> None:
    ids = pore(voxels)
    with patch.object(loads, "TOLERANCE", 1e-8):
        our_limit, _ = ours(ids)
    own, (their_limit, _) = ours(ids)[0], fans(program, ids, 1e-7)
    print(f"{voxels}³, {ids.mean():.3%} pore; polyhpc is off by {error(own, our_limit):.4%}")
    for name, c in (("polyhpc", own), ("FANS", their_limit)):
        print(f"  {name:8} C11, C12, C44: {c[0, 0]:.2f}, {c[0, 1]:.2f}, {c[3, 3]:.2f} GPa")
    for accuracy in (error(own, our_limit), 1e-3):
        for tolerance in np.geomspace(0.3, 1e-5, 19):
            if (off := error(fans(program, ids, tolerance)[0], their_limit)) < accuracy:
                break
        pairs = [(ours(ids)[1], fans(program, ids, tolerance)[1]) for _ in range(rounds)]
        ratios = [first / second for first, second in pairs]
        own_ms, their_ms = 1e3 * np.median(pairs, axis=0)
        print(
            f"  FANS off by {off:.4%}: {own_ms:.1f} against {their_ms:.1f} ms a load, a ratio of "
            f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    for voxels in (32, 64):
        compare(arguments.program, voxels, arguments.rounds)


if __name__ == "__main__":
    main()
