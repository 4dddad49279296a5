"""The `polyhpc` command. Each command imports its heavy libraries only when it runs."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from polyhpc import __version__
from polyhpc.cli import (
    campaign,
    card,
    check,
    datasheet,
    demo,
    design,
    export,
    learn,
    linearise,
    predict,
    report,
    simulate,
    stiffness,
    store,
    structure,
    studies,
)
from polyhpc.errors import PolyhpcError
from polyhpc.support.launch import launched

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
_SOLVING = (demo, structure, card, simulate, datasheet, linearise, stiffness, campaign, check)
for _module in (*_SOLVING, store, export, learn, predict, design, studies, report):
    app.add_typer(_module.commands)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(__version__)
        raise typer.Exit


@app.callback(epilog="Example: polyhpc demo")
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate, learn and explain the magnetostriction of polycrystals."""


def main() -> None:
    if launched().is_single:
        # conda's HDF5 loads UCX, which spends 0.4 s on hooks that serve only ranks on a network.
        os.environ.setdefault("UCX_MEM_EVENTS", "no")
    # Python's last garbage collections would take a second once torch is loaded.
    atexit.register(gc.freeze)
    try:
        app(prog_name="polyhpc")
    except PolyhpcError as error:
        print(f"polyhpc: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
