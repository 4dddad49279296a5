"""`report` and `paraview`: looking at a trained model."""

from pathlib import Path
from typing import Annotated

import typer

from polyhpc.cli.common import Run

commands = typer.Typer()


@commands.command(epilog="Example: polyhpc report runs/model -o report.html")
def report(
    run: Run,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file to write.")],
    attributions: Annotated[
        Path | None,
        typer.Option(
            help="A file that `explain` wrote. By default RUN/attributions.h5; without that, "
            "those that training saved."
        ),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(help="Give the figures of this quantity; may be repeated. By default a few."),
    ] = None,
) -> None:
    """Write one self-contained page on a model's errors and attributions."""
    from polyhpc.report.page import write_report

    write_report(run, output, attributions, target or ())
    print(output)


@commands.command(epilog="Example: polyhpc paraview attributions.h5 -o painted --structure rod")
def paraview(
    attributions: Annotated[Path, typer.Argument(help="A file that `explain` wrote.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder for the .vti files.")],
    structure: Annotated[
        list[str] | None, typer.Option(help="Only this one, by name; may be repeated.")
    ] = None,
    store: Annotated[Path | None, typer.Option(help="The explained store, if it moved.")] = None,
) -> None:
    """Export attributions for ParaView, as a .vti file for each structure."""
    from polyhpc.report.paraview import export_attributions

    for path in export_attributions(attributions, output, structure or (), store):
        print(path)
