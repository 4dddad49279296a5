"""`launch-campaign`."""

from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from polyhpc.cli.common import Json, print_json, print_some
from polyhpc.cli.scores import rounds_in_words
from polyhpc.errors import InputError

if TYPE_CHECKING:
    from polyhpc.workflows.campaign.config import Campaign
    from polyhpc.workflows.campaign.launch import LaunchSummary
    from polyhpc.workflows.campaign.preview import Preview
    from polyhpc.workflows.rounds.launch import LearningSummary

commands = typer.Typer()


@commands.command(epilog="Example: polyhpc launch-campaign configs/demo.yaml")
def launch_campaign(
    config: Annotated[Path, typer.Argument(metavar="CONFIG.yaml", help="The campaign's file.")],
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", help="Print the cases, the job script and their measured cost."),
    ] = False,
    retry_failed: Annotated[
        bool,
        typer.Option("--retry-failed", help="Also run the cases that failed or did not converge."),
    ] = False,
    in_allocation: Annotated[
        bool,
        typer.Option(
            "--in-allocation",
            help="As a task of srun: solve this task's share on its own cores, whatever the "
            "file's cluster section says. jobs/simulate.sh uses this.",
        ),
    ] = False,
    train_with_srun: Annotated[
        bool,
        typer.Option(
            "--train-with-srun",
            help="In a Slurm job: train each round of `learn` with DDP on the job's tasks. "
            "jobs/learn.sh uses this.",
        ),
    ] = False,
    json: Json = False,
) -> None:
    """Solve the cases that a campaign's store lacks, or with `learn` those that its model needs."""
    from polyhpc.support.progress import note
    from polyhpc.workflows.campaign.config import Campaign
    from polyhpc.workflows.campaign.launch import launch
    from polyhpc.workflows.campaign.plan import plan
    from polyhpc.workflows.campaign.preview import preview
    from polyhpc.workflows.campaign.shares import EVERY_CASE, Share

    campaign, share = Campaign.from_yaml(config), EVERY_CASE
    if in_allocation:
        campaign, share = _on_own_cores(campaign), Share.from_slurm()
    if train_with_srun and not campaign.learn:
        raise InputError(
            f"{config}: has no `learn` section, so there is nothing to train; add one."
        )
    if campaign.learn and share.jobs * share.tasks > 1:
        raise InputError(
            f"{config}: `learn` needs one driver, and this job has several; submit jobs/learn.sh."
        )
    if dry_run:
        todo = plan(campaign, retry_failed, share, dry_run=True)
        if campaign.learn:
            from polyhpc.workflows.rounds.course import Course

            Course(todo)  # It refuses what a launch would.
            note("this is for every structure; `learn` may stop sooner, and adds its training")
        shown = preview(todo)
        print_json(asdict(shown)) if json else _print_preview(shown)
        return
    summary: LaunchSummary
    if campaign.learn:
        from polyhpc.workflows.rounds.launch import launch_in_rounds

        summary = learned = launch_in_rounds(campaign, retry_failed, train_with_srun)
        lines = _learning_in_words(learned)
    else:
        summary = launch(campaign, retry_failed, share)
        lines = _solving_in_words(summary)
    print_json(asdict(summary)) if json else print(*lines, *_faults_in_words(summary), sep="\n")
    if not summary.complete:
        raise typer.Exit(1)


def _on_own_cores(campaign: "Campaign") -> "Campaign":
    from polyhpc.execution.cluster import ClusterSettings
    from polyhpc.support.machine import usable_cores
    from polyhpc.support.srun import typed_in_srun_shell

    if typed_in_srun_shell():
        raise InputError(
            "--in-allocation: a shell from `srun --pty` is one process, and would solve only one "
            "task's share; leave the flag out."
        )
    if (ranks := campaign.hardware.ranks) > usable_cores():
        raise InputError(
            f"solver.ranks: is {ranks}, and this task has {usable_cores()} CPUs; "
            f"submit with --cpus-per-task={ranks} or a multiple."
        )
    return campaign.model_copy(update={"cluster": ClusterSettings()})


def _print_preview(shown: "Preview") -> None:
    print(f"{len(shown.missing):,} of {shown.cases:,} cases to solve into {shown.store}")
    print(f"each at {', '.join(f'{field:g}' for field in shown.fields_kA_m)} kA/m:")
    print_some([f"  {name}" for name in shown.missing])
    if shown.job_script:
        print(f"\nEach job's script:\n{shown.job_script}")
    print(f"Estimate: {shown.estimate}")


def _solving_in_words(summary: "LaunchSummary") -> Iterator[str]:
    yield _counts(summary, f" of {summary.cases:,}")
    if summary.missing:
        yield f"Stopped with {summary.missing:,} to go; the same command carries on."


def _learning_in_words(summary: "LearningSummary") -> Iterator[str]:
    yield _counts(summary, "")
    yield from rounds_in_words(summary.learning)
    if summary.has_model:
        yield f"The model is in {summary.learning['run']}."
    else:
        yield "Stopped before the end; the same command carries on."


def _counts(summary: "LaunchSummary", of_total: str) -> str:
    return (
        f"{summary.store}: {summary.done:,}{of_total} cases done, "
        f"{summary.solved:,} of them now, in {summary.seconds:,.0f} s"
    )


def _faults_in_words(summary: "LaunchSummary") -> Iterator[str]:
    if summary.failed:
        yield (
            f"{summary.failed:,} failed; `polyhpc status` says why, "
            "and --retry-failed runs them again."
        )
    if summary.unconverged:
        yield (
            f"{summary.unconverged:,} did not converge at some field; "
            "raise solver.max_evaluations and use --retry-failed."
        )
