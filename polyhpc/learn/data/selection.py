"""Which of a store's labels belong to one model, and what that model must take as inputs.

A model sees a structure, the field, the preload and a material's constants. Labels that differ in
any other condition look the same to it.
"""

import re
import statistics
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from polyhpc.core.case import Conditions
from polyhpc.core.load import X_AXIS
from polyhpc.core.material import OTHER_PHASE
from polyhpc.core.numerics import ACCURACY_KEYS
from polyhpc.errors import InputError
from polyhpc.learn.scope import PRELOAD, PRELOAD_AXIS, STRAIN, STROKE, Scope
from polyhpc.store.conditions import read_conditions
from polyhpc.store.reader import Snapshot, open_store
from polyhpc.store.selection import choices
from polyhpc.support.hashing import rounded
from polyhpc.support.settings import flattened, shown

_POINT = ["structure_place", "field_kA_m", "setting"]
# Whatever finds an equilibrium, it is the same one that a model stands for.
_NOT_PHYSICAL = (*ACCURACY_KEYS, "method", "fields_kA_m", "field_order")


def open_for_training(
    store: str | Path,
    where: Iterable[str] | str = (),
    allowed: Collection[str] | None = None,
    cases: Collection[str] = (),
) -> Snapshot:
    """Return the store's converged labels that meet `where`, or refuse a mixture of kinds.

    The refusal lists the clauses that would each leave one kind.

    Args:
        store: The store's folder.
        where: As for `open_store`.
        allowed: The only conditions that may vary, as in `Scope.inputs`. By default, all that can.
        cases: The ids of the only cases to take. By default, all.
    """
    snapshot = open_store(store, where)
    snapshot = snapshot.of_cases(cases) if cases else snapshot
    rows = snapshot.rows
    snapshot = snapshot.only(rows["converged"] & ~rows["repeated"] & ~rows["superseded"])
    rows = snapshot.rows
    if rows.empty:
        raise InputError(f"{snapshot.path}: has no converged labels; run its campaign first.")
    groups = group_table(snapshot)
    inputs = [key for key in varying_inputs(snapshot) if allowed is None or key in allowed]
    same_kinds = [] if _mixes_materials(snapshot) else ["material"]
    physical = groups.drop(columns=[*ACCURACY_KEYS, *same_kinds], errors="ignore")
    if keys := _telling_apart(physical.drop(columns=inputs)):
        raise _mixture(snapshot, f"differ in {', '.join(keys)}", physical[keys])

    contested = rows[rows.groupby("field_kA_m")["history"].transform("nunique") > 1]
    if len(contested):
        cause = f"reach {contested['field_kA_m'].iloc[0]:g} kA/m by different ways, as in a loop"
        raise _mixture(snapshot, cause, contested[["history"]].astype(str))

    # Tolerances may differ from structure to structure, but one point takes one label.
    rows = rows.assign(setting=rows["group"].map(groups.groupby(inputs).ngroup()) if inputs else 0)
    contested = rows[rows.groupby(_POINT)["group"].transform("nunique") > 1]
    groups = groups.loc[contested["group"].unique()].drop(columns=inputs)
    if keys := _telling_apart(groups):
        raise _mixture(snapshot, f"solve one point with different {', '.join(keys)}", groups[keys])
    return snapshot


def group_table(snapshot: Snapshot) -> pd.DataFrame:
    """Return the conditions of each group of the labels, with the same keys in every row.

    Beside labels of several phases, a single material counts as phase 1. What has no effect on a
    group takes its value from the others: the constants of a phase that it lacks, and the axis of
    a preload of zero.
    """
    groups = snapshot.tables.groups.loc[snapshot.rows["group"].unique()].sort_index()
    groups = groups.dropna(axis="columns", how="all")
    if PRELOAD_AXIS in groups:
        groups[PRELOAD_AXIS] = groups[PRELOAD_AXIS].where(groups[PRELOAD] != 0).ffill().bfill()
    if not any(key.count(".") > 1 for key in groups):
        return groups
    for key in [key for key in groups if key.count(".") == 1]:
        of_first, values = key.replace(".", ".1."), groups.pop(key)
        groups[of_first] = groups.get(of_first, values).fillna(values)
    return groups.fillna({key: _middle(groups[key]) for key in groups if "." in key})


def varying_inputs(snapshot: Snapshot) -> list[str]:
    """Return the keys of the preload and the constants, where these differ among the labels."""
    groups = group_table(snapshot)
    return [key for key in groups if (key == PRELOAD or "." in key) and groups[key].nunique() > 1]


def scope_of(snapshot: Snapshot, assumed: Conditions) -> Scope:
    """Return the physics and the inputs of labels that `open_for_training` has accepted.

    Imported labels state at most a preload along x, and the rest is then as `assumed`. A preload,
    or a gauge's reading, makes the sample free.
    """
    stored, groups = snapshot.conditions(snapshot.rows), group_table(snapshot)
    middle = {key: _middle(groups[key]) for key in varying_inputs(snapshot)}
    # Only labels under a preload state its axis.
    keys = dict(next((one for one in stored if one.keys.get(PRELOAD)), stored[0]).keys)
    if "source" not in keys:
        by_phase = {phase: each[0] for phase, each in sorted(_materials(snapshot).items())}
        physics = read_conditions(keys | {"material": by_phase.get(OTHER_PHASE, by_phase)})
    elif PRELOAD not in keys:
        physics = assumed
    else:
        of_a_gauge = snapshot.labels.reindex(columns=[STRAIN, STROKE]).notna().any(axis=None)
        free = {"boundary": "free"} if keys[PRELOAD] or of_a_gauge else {}
        load = {PRELOAD: keys[PRELOAD], PRELOAD_AXIS: X_AXIS}
        physics = Conditions.parse(assumed.describe() | free | load)
    at_middle = Scope(physics, inputs=tuple(middle)).at(list(middle.values()))
    return Scope(at_middle, inputs=tuple(middle))


def like_model(snapshot: Snapshot, scope: Scope, run: str) -> Snapshot:
    """Return the labels of the conditions that the model of `run` stands for, or refuse.

    If there are none, imported labels of any preload will do, as a choice of real structures.
    """
    differences = {}
    for group in snapshot.current_rows["group"].unique():
        its = scope_of(snapshot.only(snapshot.rows["group"] == group), scope.physics)
        differences[group] = unlike(its.physics, scope)
    alike = [group for group, found in differences.items() if not found]
    is_imported = snapshot.tables.groups["physics_revision"].isna()
    chosen = alike or [group for group in differences if is_imported[group]]
    if differences and not chosen:
        nearest = "; ".join(sorted(differences.values(), key=len)[0])
        raise InputError(
            f"{snapshot.path}: has other physics than the model {run} ({nearest}); train a model "
            "on this store, or give a store of the model's physics."
        )
    return snapshot.only(snapshot.rows["group"].isin(chosen))


def unlike(given: Conditions, scope: Scope) -> list[str]:
    """Return phrases for each way in which the `given` conditions are not a model's."""
    held, wanted = _physical(given), _physical(scope.physics)
    if not given.load.stress_mpa:
        held[PRELOAD_AXIS] = wanted[PRELOAD_AXIS]
    if any(key.count(".") > 1 for key in wanted):
        held = {re.sub(r"^material\.(?=\w+$)", "material.1.", key): held[key] for key in held}
        # A structure need not have every phase.
        present = {key.rpartition(".")[0] for key in held}
        wanted = {key: wanted[key] for key in wanted if key.rpartition(".")[0] in present}
    return [
        f"{key}: {shown(held.get(key))} there, {shown(wanted.get(key))} here"
        for key in sorted(held | wanted)
        if held.get(key) != wanted.get(key) and not (key in scope.inputs and key in held)
    ]


def _materials(snapshot: Snapshot) -> dict[str, list[dict[str, Any]]]:
    """For each phase, the constants that the labels give it, in a fixed order."""
    each = [one.keys.get("material", {}) for one in snapshot.conditions(snapshot.rows)]
    single = OTHER_PHASE if all("name" in one for one in each) else "1"
    found: dict[str, list[dict[str, Any]]] = {}
    for one in sorted(filter(None, each), key=str):
        for phase, constants in ({single: one} if "name" in one else one).items():
            found.setdefault(phase, []).append(constants)
    return found


def _mixes_materials(snapshot: Snapshot) -> bool:
    """Whether a phase is different materials, and not one whose constants were swept."""
    return any(
        len({(one["name"].removesuffix(" (modified)"), *sorted(one)) for one in each}) > 1
        for each in _materials(snapshot).values()
    )


def _middle(values: pd.Series) -> float:
    return float(statistics.median_low(values.dropna().unique()))


def _physical(conditions: Conditions) -> dict[str, Any]:
    # The dynamics matter only to a run that is stopped before equilibrium.
    at_rest = ("damping", "duration_ns", "material.gyromagnetic_rad_s_T")
    ignored = {*_NOT_PHYSICAL, *(() if conditions.load.duration_ns else at_rest)}
    keys = flattened(conditions.describe()) | {PRELOAD_AXIS: list(conditions.load.stress_direction)}
    if not conditions.method.has_length_scale:
        ignored.remove("method")
    return {k: rounded(v) for k, v in keys.items() if k not in ignored and not k.endswith(".name")}


def _telling_apart(groups: pd.DataFrame) -> list[str]:
    """Return as few of the first columns as are needed to tell the distinct rows apart."""
    keys: list[str] = []
    kinds = 1
    for key in groups:
        if (with_key := len(groups[[*keys, key]].drop_duplicates())) > kinds:
            keys, kinds = [*keys, key], with_key
    return keys


def _mixture(snapshot: Snapshot, cause: str, values: pd.DataFrame) -> InputError:
    advice = ", and then ".join(choices(key, column) for key, column in values.items())
    return InputError(
        f"{snapshot.path}: has labels that {cause}, which a model cannot tell apart; {advice}."
    )
