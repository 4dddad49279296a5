"""Exporting attributions on their structures' voxels, for ParaView."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from polyhpc.core.display import display
from polyhpc.errors import InputError
from polyhpc.learn.explain.attributions import read_attributions
from polyhpc.store.reader import open_store
from polyhpc.structure.formats.vti import require_vtk, write_vti
from polyhpc.support.files import require_writable


def export_attributions(
    attributions: Path, folder: Path, names: Sequence[str] = (), store: Path | None = None
) -> Iterator[Path]:
    """Write a .vti file for each structure, with strains in ppm. Yield each file's path.

    Args:
        attributions: A file that `explain` wrote.
        folder: Where to write.
        names: Export only these structures. By default, all that have voxels.
        store: The store that holds the voxels. By default, the path recorded in `attributions`.
    """
    require_vtk(folder)
    require_writable(folder / "structure.vti")
    read = read_attributions(attributions)
    how = display(read.target)
    explained = {one.name: one for one in read.structures}
    if unknown := set(names) - explained.keys():
        raise InputError(
            f"{attributions}: has no structure named '{min(unknown)}'; its first is "
            f"'{read.structures[0].name}'."
        )
    snapshot = open_store(store or read.store)
    table = snapshot.structures
    chosen = list(dict.fromkeys(names)) or [
        name for name in explained if table["nx"].get(name) != 0
    ]
    if not chosen:
        raise InputError(f"{snapshot.path}: was imported as graphs, so it has no voxels to paint.")
    for name in chosen:
        if table["grains"].get(name) != len(explained[name].volume_fraction):
            raise InputError(
                f"{snapshot.path}: does not hold the '{name}' that was explained; name the right "
                "store with --store."
            )

    for name, stem in zip(chosen, _file_stems(chosen), strict=True):
        structure, one = snapshot.microstructure(name), explained[name]
        per_grain = {
            "excess": one.excess,
            "": one.grain_attribution,
            "per_volume": one.grain_attribution / one.volume_fraction,
            **dict(zip(read.features, one.attribution.T, strict=True)),
        }
        arrays = {
            _array_name(key, how.unit): (how.scale * values).astype(np.float32)[structure.grain_ids]
            for key, values in per_grain.items()
        }
        path = folder / f"{stem}.vti"
        write_vti(path, arrays | {"grain_id": structure.grain_ids}, structure.cell_edges_nm())
        yield path


def _array_name(kind: str, unit: str) -> str:
    return "_".join(filter(None, ("attribution", kind, unit.replace("/", "_"))))


def _file_stems(names: Sequence[str]) -> list[str]:
    """Turn structure names into safe file names that differ even where letter case is ignored."""
    stems: dict[str, str] = {}
    for name in names:
        stem = re.sub(r"[^\w.-]", "_", name).lstrip(".-")[:60] or "structure"
        while stem.casefold() in stems:
            stem += "_"
        stems[stem.casefold()] = stem
    return list(stems.values())
