"""Text files in the encodings that editors and spreadsheets save."""

from pathlib import Path

from charset_normalizer import from_path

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
