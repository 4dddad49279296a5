"""`demo`: the whole pipeline at a small size."""

import json
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from polyhpc.errors import InputError, PolyhpcError
from polyhpc.files import published, require_writable

if TYPE_CHECKING:
    from polyhpc.campaign.config import Campaign

commands = typer.Typer()

CAMPAIGN = """\
# Edit this file, then run `polyhpc demo` again, or `polyhpc launch-campaign` on it.
# Only the cases that the store lacks are solved. Other solver settings need another store.
store: {store}
seed: 1
structures:
  generate: {{count: 120, grid: 16, grains: [12, 60], texture: mixed}}
fields_kA_m: [1000, 800, 600, 400, 200]
solver: {{cell_nm: 2}}
cluster: {{kind: local, workers: {workers}}}
"""
# More would spend longer starting than solving, and crowd a shared login node.
MOST_WORKERS = 4
EPOCHS = 20


@commands.command(epilog="Example: polyhpc demo polyhpc-demo")
def demo(
    folder: Annotated[Path, typer.Argument(help="Where its files go.")] = Path("polyhpc-demo"),
) -> None:
    """Simulate 120 small polycrystals, train on them, explain the model, and write a report."""
    config, run, report = folder / "demo.yaml", folder / "model", folder / "report.html"
    campaign = _campaign(config, ours=(folder / "store", run, report))

    from polyhpc.campaign.launch import launch

    _step(1, "Simulating; the first run also compiles the solver")
    summary = launch(campaign)
    if summary.missing:
        raise PolyhpcError("the demo was stopped; the same command carries on.")
    if summary.failed == summary.cases:
        raise PolyhpcError(f"every case failed; `polyhpc status {campaign.store}` says why.")

    _step(2, "Training")
    import torch

    from polyhpc.learn.settings import ExplainSettings, TrainSettings
    from polyhpc.learn.train import train

    # These graphs are too small to gain from a GPU or from threads, and on a busy machine threads
    # spend most of their time waiting for each other.
    torch.set_num_threads(1)
    settings = TrainSettings.parse({"epochs": EPOCHS, "device": "cpu"})
    metrics = train(campaign.store, run, settings, restart=True)

    _step(3, "Explaining")
    from polyhpc.learn.explain import explain
    from polyhpc.report.page import ATTRIBUTIONS_IN_RUN, write_report

    explain(run, campaign.store, run / ATTRIBUTIONS_IN_RUN, ExplainSettings(device="cpu"))

    _step(4, "Writing the report")
    write_report(run, report)

    from polyhpc.cli.learn import print_interval_notes, print_scores

    tested = metrics["points"]["test"], metrics["structures"]["test"]
    print("Test error on {} labels of {} structures that training never saw:".format(*tested))
    print_scores(metrics, settings.split)
    print_interval_notes(metrics)
    files = {
        "campaign": config,
        "store": campaign.store,
        "model": run,
        "attributions": run / ATTRIBUTIONS_IN_RUN,
        "report": report,
    }
    print("", *(f"{name:<14}{path.absolute()}" for name, path in files.items()), sep="\n")
    if not summary.complete:
        raise PolyhpcError(
            f"{summary.failed} cases failed and {summary.unconverged} did not converge; see "
            f"`polyhpc status {shlex.quote(str(campaign.store))}`."
        )


def _campaign(config: Path, ours: tuple[Path, Path, Path]) -> "Campaign":
    """The folder's campaign, as the user may have edited it. The first run writes it."""
    require_writable(config)
    from polyhpc.campaign.cluster import usable_cores
    from polyhpc.campaign.config import Campaign

    if not config.exists():
        if taken := [path for path in ours if path.exists()]:
            raise InputError(f"{taken[0]}: the demo would overwrite this; give it another folder.")
        # A JSON string is YAML too, whatever the path holds.
        store = json.dumps(str(ours[0].absolute()), ensure_ascii=False)
        text = CAMPAIGN.format(store=store, workers=min(usable_cores(), MOST_WORKERS))
        with published(config) as draft:
            draft.write_text(text, encoding="utf-8")
    return Campaign.from_yaml(config)


def _step(number: int, doing: str) -> None:
    print(f"[{number}/4] {doing}", file=sys.stderr, flush=True)
