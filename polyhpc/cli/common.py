"""Flags and output that several commands share."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

from polyhpc.errors import InputError

Store = Annotated[Path, typer.Argument(metavar="STORE", help="The folder of a store.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line.")]
Fields = Annotated[str, typer.Option("--fields", help="Applied fields in kA/m, comma-separated.")]
CellNm = Annotated[
    str | None,
    typer.Option("--cell-nm", help="Voxel edges x,y,z, or the x edge alone (keeps the aspect)."),
]
DEFAULT_FIELDS = "1000,800,600,400,200"


def flag(text: str, default: str) -> Any:
    """An option whose real default lives in a settings model, too slow to import for the help."""
    return typer.Option(help=f"{text} [default: {default}]")


def numbers(text: str, option: str, whole: bool = False) -> list[float]:
    """The comma-separated numbers in `text`, which was given for the flag `option`.

    `whole` says that they are counts, so that `32,72` cannot be one number with a decimal comma.
    """
    from polyhpc.settings import check_commas

    if not whole:
        check_commas(text, option)
    try:
        return [float(word) for word in text.split(",")]
    except ValueError:
        raise InputError(f"{option}: '{text}' is not a list of numbers such as 1000,800.") from None


def given(**flags: Any) -> dict[str, Any]:
    """The flags that the user set, so that the defaults stay in the settings models alone."""
    return {name: value for name, value in flags.items() if value is not None}


def print_json(row: Mapping[str, Any]) -> None:
    print(json.dumps(row), flush=True)
