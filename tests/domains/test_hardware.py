"""The domain model gives the same labels on MPI ranks and on torch. As a script, it is a rank."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from polyhpc.core.case import Case
from polyhpc.solver.leading import leading_ranks
from polyhpc.solver.solve import solve
from tests.domains.cases import CASES, assert_matches, column, grains, reference_case, solved
from tests.support import LOOPBACK, ROOT

NAMES = ("lambda_eff", "polarisation_T", "d33_nm_A", "youngs_gpa")
GRIDS = [(8, 6, 4), (7, 5, 3), (5, 9, 1)]
MIXED, TWO_MAGNETS = {"porosity": 0.1, "second_phase": 0.3}, "1=terfenol-d, 2=galfenol"


def figures(solver=solve):
    rows = []
    for grid in GRIDS:
        structure = grains(grid, cell_nm=(4000, 5000, 6000))
        results = solved(
            structure, [50, 200], True, solver, stress_mpa=-7, field_direction=(3, 1, 0)
        )
        rows += [value for name in NAMES for value in column(results, name).tolist()]
        rows += results[-1].grain_lambda.tolist()
    results = solved(grains(**MIXED), [50, 200], True, solver, stress_mpa=-7, material=TWO_MAGNETS)
    return rows + [value for name in NAMES for value in column(results, name).tolist()]


@pytest.fixture(scope="module")
def on_one_rank():
    return figures()


@pytest.mark.parametrize("ranks", [2, 3])
def test_ranks_share_a_case(ranks, on_one_rank):
    mpiexec = Path(sys.executable).with_name("mpiexec")
    words = [*LOOPBACK, mpiexec, "-n", str(ranks), sys.executable, "-m", __spec__.name]
    done = subprocess.run(words, capture_output=True, text=True, cwd=ROOT, timeout=600)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == pytest.approx(on_one_rank, rel=1e-3)


@pytest.fixture(params=["cpu", "cuda"])
def on_torch(request):
    """Solves cases in batches. On the CPU nothing is compiled, which would take minutes."""
    import torch

    from polyhpc.solver.batches import solve_in_batches

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    with torch.compiler.set_stance("default" if request.param == "cuda" else "force_eager"):
        yield lambda cases, slots=None, **options: dict(
            solve_in_batches(cases, torch.device(request.param), slots, **options)
        )


@pytest.mark.parametrize("entry", CASES[:4] + CASES[8:], ids=lambda entry: entry["structure"])
def test_torch_matches_the_reference(entry, on_torch):
    assert_matches(entry, on_torch([reference_case(entry)])[0])


def test_each_case_of_a_batch_gets_the_label_of_the_cpu(on_torch):
    structures = [grains((6, 5, 4), 5, seed, texture="mixed") for seed in range(5)]
    cases = [Case.of(one, fields_kA_m=[200, 50], stress_mpa=-7) for one in structures]
    cases.append(Case.of(grains((4, 4, 1), 3), fields_kA_m=[100], boundary="clamped"))
    mixed = (grains((6, 5, 4), 6, seed, **MIXED) for seed in range(2))
    cases += [Case.of(one, fields_kA_m=[100], material=TWO_MAGNETS) for one in mixed]
    batched = on_torch(cases, slots=3)
    for position, case in enumerate(cases):
        alone = solve(case)
        for name in NAMES[:2]:
            assert column(batched[position], name) == pytest.approx(column(alone, name), rel=1e-3)
        np.testing.assert_allclose(
            batched[position][0].grain_lambda, alone[0].grain_lambda, atol=1e-6
        )


def test_a_batch_gives_the_tangents_of_the_cpu(on_torch):
    cases = [
        Case.of(grains((4, 3, 3), 3, seed), fields_kA_m=[40], stress_mpa=-7) for seed in (1, 2)
    ]
    for position, [found] in on_torch(cases, tangent=True).items():
        [alone] = solve(cases[position], tangent=True)
        sizes = np.sqrt(np.outer(alone.tangent.diagonal(), alone.tangent.diagonal()))
        np.testing.assert_allclose(found.tangent / sizes, alone.tangent / sizes, atol=3e-3)
        assert found.converged and found.k33 == pytest.approx(alone.k33, rel=3e-3)


def test_compiled_kernels_match_the_reference_and_serve_the_last_batch():
    import torch

    from polyhpc.solver.batches import solve_in_batches

    [entry] = [entry for entry in CASES if entry["structure"] == "twins.npz"]
    solving = solve_in_batches([reference_case(entry)] * 3, torch.device("cpu"), slots=2)
    with torch._dynamo.error_on_graph_break(True):
        found = [next(solving)]
    with torch.compiler.set_stance("fail_on_recompile"):
        found += solving
    assert [position for position, _ in found] == [0, 1, 2]
    for _, results in found:
        assert_matches(entry, results)


def test_a_batch_that_runs_out_of_memory_is_halved(on_torch, monkeypatch):
    import torch

    from polyhpc.solver.methods.domains.gpu import GpuDomainBackend

    zeros = GpuDomainBackend.zeros

    def zeros_for_two(backend, rows):
        if backend.slots > 2:
            raise torch.OutOfMemoryError
        return zeros(backend, rows)

    monkeypatch.setattr(GpuDomainBackend, "zeros", zeros_for_two)
    cases = [Case.of(grains(1, 1, seed), fields_kA_m=[100]) for seed in range(5)]
    found = [results[0].lambda_eff for _, results in sorted(on_torch(cases, slots=4).items())]
    assert found == pytest.approx([solve(case)[0].lambda_eff for case in cases], rel=1e-3)


if __name__ == "__main__":
    with leading_ranks() as solver:
        print(json.dumps(figures(solver)))
