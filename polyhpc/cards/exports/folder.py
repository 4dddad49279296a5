"""Exporting a card: a folder of curves and tables, with a README, that replaces the last export."""

import hashlib
import textwrap
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from polyhpc import __version__
from polyhpc.cards.card import Card, span_text
from polyhpc.cards.exports import sampling
from polyhpc.cards.exports.formats import FORMATS, File
from polyhpc.cards.exports.settings import ExportSettings
from polyhpc.errors import InputError, PolyhpcError
from polyhpc.support.files import published, require_writable

# The checksums of the files that an export wrote. Only those may be replaced or removed.
_RECORD = ".polyhpc-export"


def export(card: Card, folder: Path, settings: ExportSettings) -> tuple[list[Path], list[str]]:
    """Write the program's files into `folder`. Returns their paths, and the card's cautions."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: is a file; a card is exported into a folder, so name one.")
    require_writable(folder / _RECORD)
    measured = card.calibration.stresses_mpa if card.calibration else np.empty(0)
    chosen = settings.stress_mpa or np.unique([0.0, *np.ravel(measured)])
    # As they stand in the files' names.
    stresses_mpa = list(dict.fromkeys(float(f"{stress:g}") + 0.0 for stress in chosen))
    most_mpa = max(card.table.stresses_mpa[-1], *map(abs, stresses_mpa))
    curves = [curve for stress in stresses_mpa for curve in sampling.curves(card, stress)]
    program = FORMATS[str(settings.to)]
    files = list(program.files(curves, sampling.tables(card, most_mpa), settings.name))
    cautions = card.cautions(0, stresses_mpa)
    loading = program.loading.replace("NAME", settings.name)
    texts = {"README.txt": _readme(card, files, most_mpa, [loading, *cautions])}
    texts |= {name: text for name, _, text in files}
    try:
        _replace_export(folder, {name: text.encode() for name, text in texts.items()})
    except OSError as error:
        raise PolyhpcError(f"{folder}: cannot be written: {error.strerror}.") from None
    return [folder / name for name in texts], cautions


def _readme(card: Card, files: Sequence[File], most_mpa: float, remarks: Sequence[str]) -> str:
    about = card.about()
    if card.calibration:
        about["measured"] = f"up to {card.calibration.range_text}; the rest is the model's"
    meaning = (
        "Field, stress and strain lie along the card's direction, and compression is negative. "
        "The curves and tables of B, H and strain have no hysteresis. The tables span "
        f"{span_text([-most_mpa, most_mpa])} MPa. The strain includes its elastic part, stress / "
        f"({card.table.youngs_gpa:.6g} GPa). A loss is that of one symmetric cycle against its "
        "peak B, without eddy currents; times the frequency, it is in W/m^3."
    )
    paragraphs = [
        f"A material card, exported by polyhpc {__version__}.",
        "\n".join(f"{key:<13}{_one_line(text)}" for key, text in about.items()),
        "\n".join(f"{name:<23} {holds}" for name, holds, _ in files),
        *(textwrap.fill(text, 100) for text in (meaning, *remarks)),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)


def _replace_export(folder: Path, contents: Mapping[str, bytes]) -> None:
    """Wherever this is stopped, the folder holds whole files of one export, all on record."""
    record = folder / _RECORD
    recorded = record.read_text(errors="replace").splitlines() if record.exists() else []
    names = {*contents, *(line.partition("  ")[2] for line in recorded)}
    earlier = sorted(path for path in folder.glob("*") if path.name in names)
    for path in earlier:
        if (
            path.is_symlink()
            or path.is_dir()
            or _entry(path.name, path.read_bytes()) not in recorded
        ):
            raise InputError(
                f"{path}: no export wrote this, or it has been changed since; move it away, or "
                "name another folder."
            )

    def put_on_record(entries: Sequence[str]) -> None:
        with published(record) as draft:
            draft.write_text("".join(f"{entry}\n" for entry in entries))

    entries = [_entry(name, content) for name, content in contents.items()]
    with ExitStack() as drafts:
        for name, content in contents.items():
            drafts.enter_context(published(folder / name)).write_bytes(content)
        put_on_record([*recorded, *entries])
        for path in earlier:
            path.unlink()
    put_on_record(entries)


def _entry(name: str, content: bytes) -> str:
    """A line as `sha256sum` writes it."""
    return f"{hashlib.sha256(content).hexdigest()}  {name}"
