"""Text files in the encodings that editors and spreadsheets save."""

from pathlib import Path
from typing import TextIO

from charset_normalizer import from_bytes, from_path

from polyhpc.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]


def read_text(path: Path, fix: str) -> str:
    """The text of a file in UTF-8, Windows-1252, or UTF-16 or UTF-32 with a byte-order mark.

    `fix` tells the user what to do with a file that is none of these.
    """
    try:
        # With no sample to score, the first encoding that decodes the whole file wins. Scoring
        # takes short UTF-8 files that mix Greek and Latin letters (μ0H, λeff) for Windows-1252.
        match = from_path(path, cp_isolation=_ENCODINGS, steps=1, chunk_size=0).best()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; check the path.") from None
    # Binary files start with zero bytes, and so does UTF-16 that has no mark.
    if match is None or "\0" in str(match)[:16]:
        raise InputError(
            f"{path}: is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark; {fix}."
        )
    return str(match)


def open_text(path: Path, fix: str) -> TextIO:
    """A large file of numbers, to be read in pieces. Its start decides its encoding.

    Its few words may be in any code page, so Latin-1 is the last choice.
    """
    with path.open("rb") as stream:
        start = stream.read(2**16)
    match = from_bytes(start, cp_isolation=[*_ENCODINGS, "latin_1"], steps=1, chunk_size=0).best()
    if match is None or "\0" in str(match):
        line = start.partition(b"\0")[0].count(b"\n") + 1
        raise InputError(f"{path}: line {line} is not text; {fix}.")
    return path.open(encoding=match.encoding.replace("utf_8", "utf_8_sig"), errors="replace")
