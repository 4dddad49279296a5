"""What a store holds, in figures."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from polyhpc.core.quantities import CONVERGED, FIELD
from polyhpc.store.folder import StoreFolder
from polyhpc.store.losses import lost_curves
from polyhpc.store.reader import Snapshot


def status(store: str | Path, thorough: bool = False) -> dict[str, Any]:
    """The counts, groups and failures of the store in a folder, ready for JSON.

    The counts leave out damaged shards. `thorough` checks every byte of every shard.
    """
    snapshot = Snapshot(store, thorough, values=False)
    rows, structures = snapshot.current_rows, snapshot.structures
    return {
        "store": str(snapshot.path),
        "structures": len(structures),
        "grains": int(structures["grains"].sum()),
        "neighbour_pairs": int(structures["contacts"].sum()),
        "cases": len(snapshot.tables.cases),
        "labels": len(rows),
        "unconverged": int((~rows[CONVERGED.name]).sum()),
        "superseded": int((snapshot.rows["superseded"] & ~snapshot.rows["repeated"]).sum()),
        "failed": len(snapshot.failures),
        "fields_kA_m": sorted(rows[FIELD.name].unique().tolist(), reverse=True),
        "shards": len(snapshot.shards),
        "bytes": sum(shard.size for shard in snapshot.shards),
        "damaged": [str(path) for path in snapshot.damaged],
        "set_aside": [str(path) for path in StoreFolder(store).set_aside()],
        "lost": lost_curves(snapshot),
        "failures": [asdict(failure) for failure in snapshot.failures],
        "physics": snapshot.physics,
        "groups": groups(snapshot),
    }


def groups(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Each set of conditions and history that has labels, with its counts and its fields."""
    table = snapshot.tables.groups
    conditions = table.astype(object).where(table.notna(), None).to_dict("index")
    rows = snapshot.current_rows
    structure, field_kA_m = rows["structure_place"].to_numpy(), rows[FIELD.name].to_numpy()
    places_of = rows.groupby(["group", "history"], observed=True).indices
    return [
        conditions[group]
        | {
            "history": history or None,
            "structures": len(np.unique(structure[places])),
            "labels": len(places),
            "fields_kA_m": np.unique(field_kA_m[places])[::-1].tolist(),
        }
        for (group, history), places in sorted(places_of.items())
    ]
