"""Checking a file before it is read, and writing one whole or not at all."""

import codecs
import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from polyhpc.errors import InputError

# What a failed copy or download leaves under a file's name, by a pattern of its first bytes.
_STAND_INS = {
    rb"version https?://(git-lfs|hawser)\.": (
        "is a Git LFS pointer, not the data; run `git lfs pull` in its repository, or download the "
        "file itself"
    ),
    rb"(?i)<!doctype html|<html": "is a web page, not the data; download the raw file",
}
_HEAD_BYTES = 1024
DRAFT = ".draft-"


def why_no_content(path: Path) -> str | None:
    """The cause and fix if a file is empty, unreadable or only stands in for its data."""
    try:
        with path.open("rb") as stream:
            head = stream.read(_HEAD_BYTES)
    except OSError as error:
        return f"{error.strerror}; check the path and its permissions"
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if not text and len(head) < _HEAD_BYTES:
        return "is empty; copy or export it again"
    return next((why for start, why in _STAND_INS.items() if re.match(start, text)), None)


def require_content(path: Path) -> None:
    """Refuse a file that has no data to read, before a parser fails on it obscurely."""
    if why := why_no_content(path):
        raise InputError(f"{path}: {why}.")


def require_writable(path: Path) -> None:
    """Refuse an output path now, rather than after the work that fills it."""
    if path.is_dir():
        raise InputError(f"{path}: is a folder; name a file to write.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"{path}: cannot write in {folder}; choose another place.")


@contextmanager
def published(path: Path, replace: bool = True, prefix: str = DRAFT) -> Iterator[Path]:
    """Yield a path to write, named from `prefix`; on success it is synced and renamed to `path`.

    Without `replace`, a file that is already there stays, and `FileExistsError` is raised.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{prefix}{uuid.uuid4().hex}{path.suffix}")
    try:
        yield draft
        _sync(draft)
        draft.replace(path) if replace else path.hardlink_to(draft)
        _sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
