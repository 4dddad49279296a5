"""`check-gpu`: one command that proves a GPU."""

import math
import os
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from polyhpc.cli.common import Json, print_json
from polyhpc.errors import PolyhpcError

if TYPE_CHECKING:
    from polyhpc.workflows.check.steps import Row

commands = typer.Typer()

_COLUMNS = "{:<15}{:<8}{:>7}  {}"


class Device(StrEnum):
    cuda = "cuda"
    cpu = "cpu"


@commands.command(epilog="Example: polyhpc check-gpu")
def check_gpu(
    device: Annotated[
        Device,
        typer.Option(help="`cpu` runs the same steps, small, on torch's CPU device."),
    ] = Device.cuda,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="STEP", help="Run this step of the table alone; may be repeated."),
    ] = None,
    compiled: Annotated[
        bool,
        typer.Option(
            "--compile/--no-compile", help="A step that fails only when compiled blames a compiler."
        ),
    ] = True,
    as_json: Json = False,
) -> None:
    """Check that a GPU solves, runs a campaign, trains and explains correctly, and time it."""
    from polyhpc.workflows.check.steps import chosen_steps, run_steps

    names = chosen_steps(only or ())
    from polyhpc.solver.backends.torch_tools import description

    hardware, failed = description(device.value), []
    if not compiled:
        os.environ["TORCH_COMPILE_DISABLE"] = "1"  # for the steps' processes and their workers
    if not as_json:
        print(hardware, _COLUMNS.format("step", "result", "seconds", "found"), sep="\n", flush=True)
    for row in run_steps(names, device.value):
        _print_row(row, hardware, as_json)
        if not row.finding.passed:
            failed.append(row.step)
    if failed:
        raise PolyhpcError(f"these steps failed: {', '.join(failed)}; repeat one with --only STEP.")


def _print_row(row: "Row", hardware: str, as_json: bool) -> None:
    step, seconds, finding = row
    if as_json:
        figures = {name: x if math.isfinite(x) else None for name, x in finding.figures.items()}
        told = {"step": step, "passed": finding.passed, "seconds": seconds, "found": finding.text}
        print_json(told | figures | {"device": hardware})
    else:
        result = "passed" if finding.passed else "FAILED"
        print(_COLUMNS.format(step, result, f"{seconds:.0f}", finding.text), flush=True)
