"""`datasheet`: an actuator's curves, from a structure or a card."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from polyhpc.cli.common import Json, print_json, require_output, warn
from polyhpc.cli.solving import solved, with_solving_flags

if TYPE_CHECKING:
    from polyhpc.core.datasheet import Datasheet

commands = typer.Typer()
_SETTINGS = "polyhpc.workflows.datasheet_settings"


@commands.command(
    cls=with_solving_flags(f"{_SETTINGS}:DatasheetSettings", f"{_SETTINGS}:CardUse"),
    epilog="Example: polyhpc datasheet rod.npz --stress-mpa=-7,-14 --fields 0:200:41 -o rod.html",
)
def datasheet(
    context: typer.Context,
    sample: Annotated[
        Path,
        typer.Argument(
            metavar="STRUCTURE|CARD",
            help="A .ang, .ctf, .dream3d, .vti, .tesr or .npz; a .json card, or terfenol-d-rod.",
        ),
    ],
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .html page or a .csv table.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Find stroke, flux density, d33, permeability, modulus and k33 against field and preload."""
    from polyhpc.workflows.datasheet_card import is_card, read_sheet

    check = partial(require_output, output, ".html", ".csv", ".htm")
    if is_card(sample):
        check()
        sheet = read_sheet(sample, context.meta["flags"])
    else:
        from polyhpc.workflows import datasheet as workflow

        sheet = solved(workflow.datasheet, context, sample, check)
    _show(sheet, output, as_json)
    if not sheet.table["converged"].all():
        raise typer.Exit(1)


def _show(sheet: "Datasheet", output: Path | None, as_json: bool) -> None:
    from polyhpc.report.datasheet import text_lines, write_datasheet_page
    from polyhpc.support.spreadsheet import write_csv

    warn(*sheet.cautions)
    if output and output.suffix.casefold() == ".csv":
        write_csv(sheet.table, output)
    elif output:
        write_datasheet_page(output, sheet)
    if as_json:
        for row in sheet.table.to_dict("records"):
            print_json(row)
    else:
        print(output or "\n".join(text_lines(sheet)))
