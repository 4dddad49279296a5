"""`card`, `fit` and `loop`: making a material card, calibrating it and using it."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from polyhpc.cli.common import CardFile, Json, StructureFile, print_json, require_output, warn
from polyhpc.cli.flags import parsed, with_flags
from polyhpc.cli.solving import solved, with_solving_flags

commands = typer.Typer()
_SETTINGS = "polyhpc.cards.settings"
CardOutput = Annotated[Path, typer.Option("--output", "-o", help="The card to write, a .json.")]


@commands.command(
    cls=with_solving_flags(f"{_SETTINGS}:CardSettings"),
    epilog="Example: polyhpc card scan.ctf -o rod.json",
)
def card(context: typer.Context, structure: StructureFile, output: CardOutput) -> None:
    """Solve a material card: polarisation and strain at any field and stress."""
    from polyhpc.workflows import card as workflow

    found = solved(workflow.card, context, structure, lambda: require_output(output, ".json"))
    found.save(output)
    warn(*found.origin.cautions)
    origin, (_, fields, stresses) = found.origin, found.table.values.shape
    print(
        f"{output}: {fields} fields × {stresses} stresses, solved on "
        f"{' × '.join(map(str, origin.solved_grid))} voxels; up to {origin.table_error:.1%} from "
        f"the solver where checked. Calibration: {found.about()['calibration']}."
    )


@commands.command(
    cls=with_flags(f"{_SETTINGS}:FitSettings"),
    epilog="Example: polyhpc fit rod.json loop.xlsx --stress-mpa=-7.1 -o fitted.json",
)
def fit(
    context: typer.Context,
    card: CardFile,
    tables: Annotated[
        list[Path], typer.Argument(metavar="TABLE...", help="Measured curves, as text or .xlsx.")
    ],
    output: CardOutput,
    report: Annotated[
        Path | None, typer.Option(help="A .html page with the model over the measurements.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Calibrate a card to measured loops and curves."""
    from polyhpc.cards import fit as fitting
    from polyhpc.cards.card import read_card
    from polyhpc.cards.curves import read_curves
    from polyhpc.cards.settings import FitSettings
    from polyhpc.report.fit import text_lines, write_fit_page

    settings = parsed(context, FitSettings)
    require_output(output, ".json", inputs=tables)
    require_output(report, ".html", ".htm")
    uncalibrated, (curves, notes) = read_card(card), read_curves(tables, settings)
    warn(*notes)
    found = fitting.fit(uncalibrated, curves, settings)
    if not found.faults:
        found.card.save(output)
    if report:
        write_fit_page(report, found)
    if as_json:
        described = found.calibration.model_dump(exclude={"fitted_on"})
        print_json({"calibrated": not found.faults, "faults": found.faults, **described})
    else:
        print("\n".join(text_lines(found)))
    if found.faults:
        warn(f"Not calibrated, so {output} is not written.", *found.faults)
        raise typer.Exit(1)


@commands.command(
    cls=with_flags(f"{_SETTINGS}:LoopSettings", f"{_SETTINGS}:Mounting"),
    epilog="Example: polyhpc loop fitted.json --bias 40 --amplitude 20 --stress-mpa=-10",
)
def loop(
    context: typer.Context,
    card: CardFile,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Write a .html page or a .csv table.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Follow a card along a cycle or a path in field and stress, with hysteresis and loss."""
    from polyhpc.cards import paths
    from polyhpc.cards.card import read_card
    from polyhpc.cards.settings import LoopSettings, Mounting
    from polyhpc.report.loop import summary_lines, table_text, write_loop_page
    from polyhpc.support.spreadsheet import write_csv

    settings, mounting = parsed(context, LoopSettings), parsed(context, Mounting)
    require_output(output, ".csv", ".html", ".htm", inputs=[settings.path])
    read = read_card(card)
    found = paths.loop(read, settings, mounting)
    warn(*found.cautions)
    if output and output.suffix.casefold() == ".csv":
        write_csv(found.table, output)
    elif output:
        write_loop_page(output, found, read, mounting)
    if as_json:
        *rows, last = found.table.to_dict("records")
        sys.stdout.writelines(f"{json.dumps(row)}\n" for row in (*rows, last | found.summary))
    else:
        print(output or table_text(found.table), *summary_lines(found.summary), sep="\n")
