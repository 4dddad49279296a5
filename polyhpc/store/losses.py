"""Imported labels that went with a damaged shard. No launch can remake them.

Each shard of imported labels has a list of its curves beside it, which is set aside with it.
"""

import json
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import h5py

from polyhpc.store.conditions import StoredConditions
from polyhpc.store.folder import StoreFolder, curve_list
from polyhpc.store.reader import Snapshot
from polyhpc.store.schema import read_catalogue
from polyhpc.support.files import published


def lost_curves(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Each `structure`, `stress_mpa` and `fields_kA_m` that no shard has, with its `shard`."""
    folder = StoreFolder(snapshot.path)
    if not (shards := [*folder.set_aside(), *snapshot.damaged]):
        return []
    held: dict[tuple[str, str], set[float]] = defaultdict(set)
    for structure_id, place in snapshot.tables.cases[["structure_id", "conditions"]].to_numpy():
        conditions = snapshot.tables.conditions[place]
        held[structure_id, conditions.curve].update(conditions.keys["fields_kA_m"])
    lost = []
    for shard in shards:
        for curve in _curves_of(shard):
            keys, found = curve["conditions"], held[curve["structure_id"], _curve_id(curve)]
            if fields := [field for field in keys["fields_kA_m"] if field not in found]:
                point = {"stress_mpa": keys.get("stress_mpa", 0.0), "fields_kA_m": fields}
                lost.append({"structure": curve["structure"], **point, "shard": str(shard)})
    return lost


def forget_losses(
    folder: StoreFolder, imported: Iterable[tuple[str, StoredConditions]], whole: bool
) -> None:
    """Strike out the lost labels that an import has just given, or with `whole` their curves.

    Structures go by name here, because a file may have been edited since.
    """
    given = {(name, one.curve): set(one.keys["fields_kA_m"]) for name, one in imported}
    for shard in folder.set_aside():
        curves = _curves_of(shard)
        for curve in curves:
            if found := given.get((curve["structure"], _curve_id(curve))):
                keys = curve["conditions"]
                fields = [field for field in keys["fields_kA_m"] if not (whole or field in found)]
                curve["conditions"] = keys | {"fields_kA_m": fields}
        with folder.writing(), published(curve_list(shard)) as draft:
            draft.write_text(json.dumps(curves))


def _curve_id(curve: dict[str, Any]) -> str:
    return StoredConditions.of(curve["conditions"]).curve


def _curves_of(shard: Path) -> list[dict[str, Any]]:
    with suppress(OSError, ValueError):
        return json.loads(curve_list(shard).read_bytes())
    # An early shard has no list. HDF5's checksums guard what can still be read of it.
    with suppress(OSError, KeyError, RuntimeError), h5py.File(shard, locking=False) as file:
        catalogue = read_catalogue(file)
        rows = catalogue.cases[["structure", "structure_id", "conditions"]].tolist()
        return [
            {"structure": name.decode(), "structure_id": its_id.decode(), "conditions": one.keys}
            for name, its_id, place in rows
            if (one := catalogue.conditions[place]).curve
        ]
    return []
