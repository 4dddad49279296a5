"""Which file a stored structure was read from, and how."""

import functools
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from polyhpc.structure.read_options import ReadOptions

_EARLY_ORIGIN = re.compile(
    r"(.*?)( \((?:phase|keep_unassigned|coarsen|grain_angle_deg|with) .*\))?(#\w*)?", re.DOTALL
)


class Place(NamedTuple):
    """A file's path from the store, and the options that it is read with."""

    file: str
    options: str = ""

    def __str__(self) -> str:
        return self.file + self.options


def place_of(file: Path, options: ReadOptions, store: Path, as_texture: bool = False) -> Place:
    """It stays the same when a project's folder is moved, with its store and its files."""

    def relative(path: Path, start: Path) -> str:
        return os.path.relpath(path.parent.resolve() / path.name, start.resolve())

    chosen = options.model_dump(include=set(ReadOptions.model_fields), exclude_defaults=True)
    material = chosen.pop("damask_material", None)
    words = [f" ({key} {value})".casefold() for key, value in chosen.items()]
    if material:
        words.append(f" (with {relative(material, file.parent)})")
    return Place(relative(file, store), "".join(words) + " (as texture)" * as_texture)


class Origin(NamedTuple):
    """A `Place`, with where the store stood. Early shards of format 2 do not say where."""

    host: str
    """The machine on which the store was made. Another may have other files at the same paths."""
    store: str
    file: str
    options: str = ""
    version: str = ""
    """The id of what the file held, where that is a texture and not the structure itself."""

    @staticmethod
    @functools.lru_cache(maxsize=4096)
    def parse(text: str) -> "Origin":
        """From a case's column `origin`."""
        if text.startswith('{"host": '):
            return Origin(**json.loads(text))
        # The id of the file's first version, after a #, told the files of joined stores apart.
        file, options, first_id = _EARLY_ORIGIN.fullmatch(text).groups("")  # type: ignore[union-attr]
        return Origin(first_id, "", file, options)

    @property
    def text(self) -> str:
        return json.dumps(self._asdict())

    @property
    def place(self) -> Place:
        return Place(self.file, self.options)

    @property
    @functools.lru_cache(maxsize=4096)  # noqa: B019
    def key(self) -> "Key":
        return Key(self.host, os.path.normpath(Path(self.store, self.file)), self.options)


class Key(NamedTuple):
    """One way of reading one file. What is stored under a key are versions of the same thing."""

    host: str
    path: str
    options: str
