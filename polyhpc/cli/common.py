"""Flags and output that several commands share."""

import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from polyhpc.errors import InputError
from polyhpc.support.files import require_writable

Store = Annotated[Path, typer.Argument(metavar="STORE", help="The folder of a store.")]
Run = Annotated[
    str,
    typer.Argument(
        metavar="RUN", help="A folder that `train` wrote, or terfenol-d or terfenol-d-bulk."
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
StructureFile = Annotated[
    Path,
    typer.Argument(metavar="STRUCTURE", help="A .ang, .ctf, .dream3d, .vti, .tesr or .npz."),
]
CardFile = Annotated[
    str, typer.Argument(metavar="CARD", help="A .json from `card` or `fit`, or terfenol-d-rod.")
]
Where = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="KEY=VALUE",
        help="Only the labels with this value, as in stress_mpa=-7; may be repeated.",
    ),
]


def print_json(row: Mapping[str, Any]) -> None:
    print(json.dumps(row), flush=True)


def warn(*sentences: str) -> None:
    for sentence in sentences:
        print(f"polyhpc: {sentence}", file=sys.stderr)


def print_some(lines: Sequence[str], most: int = 20) -> None:
    """Print the first of a list that `--json` gives whole."""
    for line in lines[:most]:
        print(line)
    if len(lines) > most:
        print(f"and {len(lines) - most:,} more; --json lists them all")


def require_output(path: Path | None, *suffixes: str, inputs: Sequence[Path | None] = ()) -> None:
    """Refuse an output that could not be written, before any work. None asks for no file."""
    if path is None:
        return
    if path.suffix.casefold() not in suffixes:
        raise InputError(f"{path}: end its name in {' or '.join(suffixes[:2])}.")
    if path.exists() and any(one and one.exists() and path.samefile(one) for one in inputs):
        raise InputError(f"{path}: is also an input, which would be lost; name another file.")
    require_writable(path)
