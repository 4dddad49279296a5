"""Which of a campaign's cases the store lacks, and whether they can be solved here."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from polyhpc.core.case import Outline
from polyhpc.errors import InputError
from polyhpc.execution.cluster import ClusterSettings
from polyhpc.execution.supervisor import mpi_launcher
from polyhpc.execution.work import Work
from polyhpc.solver.solve import require_memory, require_solvable, solve_bytes
from polyhpc.store.conditions import StoredConditions
from polyhpc.store.resume import resume
from polyhpc.structure.microstructure import scaled_edges
from polyhpc.support.machine import available_bytes, usable_cores
from polyhpc.support.progress import note
from polyhpc.support.settings import shown
from polyhpc.workflows.campaign.cases import (
    REVISIONS,
    PlannedCase,
    as_the_driver_would,
    solve_in_turn,
    solve_together,
)
from polyhpc.workflows.campaign.config import Campaign
from polyhpc.workflows.campaign.shares import EVERY_CASE, Share
from polyhpc.workflows.campaign.sources import Grid, Source, follow_files, survey
from polyhpc.workflows.campaign.sweep import Combination

# A GPU's task holds several times what it solves at once, so that it is seldom part empty.
_GPU_TASK_VOXELS, _MOST_GPU_TASK_CASES = 128 * 64**3, 512
_GPU_HELPERS = 4
_EVALUATIONS_PER_NS = 100_000
_BYTES_BESIDE_A_SOLVE = 300 * 2**20
_BYTES_OF_A_DASK_WORKER = 100 * 2**20


@dataclass(frozen=True)
class Plan:
    campaign: Campaign
    outlines: dict[Outline, str]
    """Each distinct one, with the name of a structure that has it."""
    cases: list[PlannedCase]
    """Every case, solved or not."""
    missing: list[PlannedCase]
    failed: int
    """Given up by an earlier launch, and not among `missing`."""
    unconverged: int
    """In the store, and not among `missing`."""
    in_batches: bool
    """Whether torch solves the cases, many at once. `check-gpu` also asks that of a CPU."""
    retried: frozenset[str] = frozenset()
    """The ids of those of `missing` that an earlier launch gave up, or left unconverged."""

    def work(self, cluster: ClusterSettings) -> Work:
        campaign, hardware = self.campaign, self.campaign.hardware
        function: Callable[..., Any] = partial(solve_in_turn, hardware)
        if self.in_batches:
            shape = cluster.job_shape(gpu=True)
            spare_cores = max(shape.cores // shape.workers - 1, 0)
            function = partial(solve_together, hardware, min(spare_cores, _GPU_HELPERS))
        voxels = max(outline.voxels for outline in self.outlines)
        gpu_batch = min(max(_GPU_TASK_VOXELS // voxels, 1), _MOST_GPU_TASK_CASES)
        return Work(
            partial(as_the_driver_would, REVISIONS, function),
            ranks=hardware.ranks,
            gpu=campaign.on_gpu,
            batch=gpu_batch if self.in_batches else 1,
            attempts=campaign.attempts,
            timeout_s=campaign.case_timeout_s or max(map(_patience_s, self.outlines)),
        )

    def checked_cluster(self) -> ClusterSettings:
        """The cluster to use, checked against its jobs' memory, or sized to this machine."""
        cluster, ranks = self.campaign.cluster, self.campaign.hardware.ranks
        largest = max(self.outlines, key=solve_bytes)
        if cluster.is_batch and not self.campaign.on_gpu:
            _require_job_memory(cluster, ranks, self.outlines[largest], solve_bytes(largest))
        if cluster.kind != "local":
            return cluster
        if self.campaign.on_gpu:
            return cluster.model_copy(update={"workers": _gpu_workers(cluster.workers)})
        if ranks > 1:
            mpi_launcher(ranks)
        require_memory(largest, self.outlines[largest], ranks, ranks)
        beside_bytes = ranks * _BYTES_BESIDE_A_SOLVE + _BYTES_OF_A_DASK_WORKER
        fit = available_bytes() // (solve_bytes(largest) + beside_bytes)
        workers = cluster.workers or max(1, min(usable_cores() // ranks, fit))
        return cluster.model_copy(update={"workers": workers})


def _patience_s(outline: Outline) -> float:
    """A case that takes longer than this has hung."""
    load, numerics = outline.conditions.load, outline.conditions.numerics
    per_field = max(numerics.max_evaluations, _EVALUATIONS_PER_NS * (load.duration_ns or 0))
    slowest_evaluation_s = 0.01 + 1e-6 * outline.voxels
    return 600 + slowest_evaluation_s * per_field * len(load.fields_kA_m)


def _require_job_memory(cluster: ClusterSettings, ranks: int, name: str, case_bytes: int) -> None:
    """Refuse cases that do not fit in `memory`, unless jobs ask for theirs in another way."""
    from dask.utils import parse_bytes

    header = " ".join((cluster.job_extra_directives or ()) + (cluster.job_directives_skip or ()))
    if cluster.job_mem or cluster.mem or cluster.resource_spec or "mem" in header or "-M" in header:
        return
    shape = cluster.job_shape(ranks)
    needed_bytes, memory = shape.workers * case_bytes, cluster.job_memory(shape)
    if needed_bytes > parse_bytes(memory):
        raise InputError(
            f"{name}: a job that solves {shape.workers} such case(s) at once needs "
            f"{needed_bytes / 2**30:.1f} GiB, and has {memory}; raise cluster.memory, "
            "or lower cluster.processes."
        )


def _gpu_workers(asked: int | None) -> int:
    from polyhpc.solver.backends.torch_tools import gpu_count

    gpus = gpu_count()
    if asked and asked > gpus:
        raise InputError(f"cluster.workers: each needs a GPU, and there are {gpus}; lower it.")
    return asked or gpus


def plan(
    campaign: Campaign, retry_failed: bool = False, share: Share = EVERY_CASE, dry_run: bool = False
) -> Plan:
    """Check every case of this `share`, and find those that the store lacks.

    `retry_failed` adds the cases that were given up or did not converge. `dry_run` changes
    nothing in the store.
    """
    sources = survey(campaign, share)
    names = {source.grid: source.name for source in sources}
    on_grid = {
        grid: [_outline(grid, name, one) for one in campaign.combinations]
        for grid, name in names.items()
    }
    outlines = {outline: names[grid] for grid in names for outline in on_grid[grid]}
    for caution in {outline.conditions.caution for outline in outlines} - {None}:
        note(str(caution))
    for outline, name in outlines.items():
        require_solvable(outline, name, campaign.hardware)

    held = resume(campaign.store, dry_run)
    for path in held.damaged:
        note(f"warning: the shard {path} is damaged; its cases count as missing")
    sources = [source.as_held(held) for source in sources]
    cases = _distinct_cases(sources, on_grid, campaign.combinations)
    if share == EVERY_CASE or campaign.series[0].generate:  # Other files may have other phases.
        _require_effect(campaign.values, cases.values())
    follow_files(sources, held, dry_run)

    failed = frozenset() if retry_failed else held.failed.intersection(cases)
    unconverged = frozenset() if retry_failed else held.unconverged.intersection(cases)
    settled = (held.done - held.unconverged) | failed | unconverged
    missing = [case for case in cases.values() if case.id not in settled]
    if campaign.on_gpu:  # Only cases of the same grid and conditions share a batch.
        places = {outline: place for place, outline in enumerate(outlines)}
        missing.sort(key=lambda case: places[case.outline])
    counts = len(failed), len(unconverged)
    retried = (held.failed | held.unconverged).intersection(case.id for case in missing)
    return Plan(campaign, outlines, [*cases.values()], missing, *counts, campaign.on_gpu, retried)


def _outline(grid: Grid, name: str, combination: Combination) -> Outline:
    cell_nm = scaled_edges(grid.edges, combination.cell_nm or grid.edges)
    method = combination.request.method_for(grid.shape, cell_nm, grid.grains, name)
    return Outline(grid.shape, cell_nm, combination.conditions(method, grid.phases, name))


def _distinct_cases(
    sources: list[Source], on_grid: dict[Grid, list[Outline]], combinations: list[Combination]
) -> dict[str, PlannedCase]:
    """By id. Of the swept values that give one case, it carries those that are listed first."""
    stored = {
        grid: [StoredConditions.simulated(outline.conditions) for outline in outlines]
        for grid, outlines in on_grid.items()
    }
    cases: dict[str, PlannedCase] = {}
    for source in sources:
        each = zip(stored[source.grid], on_grid[source.grid], combinations, strict=True)
        for conditions, outline, combination in each:
            case = conditions.case_id(source.structure_id, outline.cell_nm)
            if case not in cases:
                cases[case] = PlannedCase(case, source, outline, source.swept + combination.swept)
    return cases


def _require_effect(values: dict[str, list[Any]], cases: Collection[PlannedCase]) -> None:
    """Refuse a swept key whose later values give no case that its first does not."""
    for key in (key for key in values if cases and len(set(map(shown, values[key]))) > 1):
        first = dict(next(iter(cases)).swept)[key]
        if all(dict(case.swept)[key] == first for case in cases):
            methods = sorted({case.outline.conditions.numerics.method for case in cases})
            raise InputError(
                f"sweep.{key}: changes no label of method {' or '.join(methods)} with the other "
                "keys as they are; remove it."
            )
