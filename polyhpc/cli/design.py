"""`design`: the best texture and working point, found by a model and checked by the solver."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyhpc.cli.common import Json, Run, print_json, warn
from polyhpc.cli.flags import parsed, with_flags
from polyhpc.cli.scores import print_table, shown

if TYPE_CHECKING:
    from polyhpc.workflows.design import Design

commands = typer.Typer()


@commands.command(
    cls=with_flags("polyhpc.workflows.design_settings:DesignSettings"),
    epilog="Example: polyhpc design terfenol-d-bulk --maximise stroke --require 'k33>=0.6' "
    "--like terfenol-d-rod --min-spread-deg 10 -o best.npz",
)
def design(
    context: typer.Context,
    run: Run,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write the winner to this .npz file.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Search for the best fibre texture with a model, and check the best few with the solver."""
    from polyhpc.structure.formats.npz import require_npz, write_npz
    from polyhpc.workflows.design_settings import DesignSettings

    settings = parsed(context, DesignSettings)
    if output:
        require_npz(output)
    from polyhpc.workflows import design as workflow

    found = workflow.design(run, settings)
    if output:
        write_npz(output, found.structure, design=found.best)
    warn(*found.cautions)
    if as_json:
        others = {"candidates": found.candidates.to_dict("records")[1:]}
        print_json(
            found.best | others | {"sensitivity": found.sensitivity, "compared": found.compared}
        )
    else:
        _print(found, output)


def _print(found: "Design", output: Path | None) -> None:
    from polyhpc.core.case import summary_text
    from polyhpc.core.display import display

    best, compared, how = found.best, found.compared, display(found.best["quantity"])
    judge = "its card" if found.card else "the solver"
    print(f"{how.heading}, by the model and by {judge}:")
    titles = ["fibre along x", "spread/°", "elongation", "preload/MPa", "field/(kA/m)"]
    rows = [[*titles, "predicted", "simulated", ""]]
    for one in found.candidates.to_dict("records") + ([compared] if compared else []):
        name = one.get("structure") or ",".join(f"{index:g}" for index in one["fibre_direction"])
        keys = "spread_deg", "elongation", "stress_mpa", "field_kA_m"
        values = [_text(one["quantity"], one[key]) for key in ("predicted", "simulated")]
        remark = "misses a limit" if one["breaks"] else "draft" if one.get("draft") else ""
        rows.append([name, *(shown(one.get(key), "g") for key in keys), *values, remark])
    print_table(rows)
    written = f" It is in {output}." if output else ""
    print(f"The first is the best by {judge} ({summary_text(best)}).{written}")
    if found.card:
        print(f"Calibration: {best['calibration']}.")
    values = [f"{name} {display(name).with_unit(best[name])}" for name in found.quantities]
    print(textwrap.fill(f"It has {', '.join(values)}.", 100))
    if compared:
        print(f"It gains {shown(compared['gain'], '+.1%')} on {compared['structure']}.")
    print()
    rows = [["if 10% off", "at", "simulated", "lost", "breaks"]]
    for one in found.sensitivity:
        values = [_text(best["quantity"], one["simulated"]), shown(one["lost"], ".1%")]
        rows.append([one["varied"], f"{one['value']:.4g}", *values, " and ".join(one["breaks"])])
    print_table(rows)


def _text(quantity: str, value: Any) -> str:
    from polyhpc.core.display import display

    return "-" if value is None else display(quantity).text(value)
