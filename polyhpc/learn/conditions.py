"""The physics that a model stands for, and whether a store has the same."""

from typing import Any

from polyhpc.errors import InputError
from polyhpc.solver.settings import SolverSettings
from polyhpc.store.folder import differences
from polyhpc.store.reader import Snapshot

# They say how closely the solver finds a state, and not which. A cell size belongs to a structure.
_NUMERICS = ("revision", "method", "precision", "torque_tolerance", "cell_nm")


def require_same_conditions(model_physics: SolverSettings, store: Snapshot, run: str) -> None:
    """Refuse a store that was simulated under other conditions. Imported ones state none."""
    if (store_physics := store.solver_settings) is None:
        return
    if unlike := differences(_conditions(store_physics), _conditions(model_physics)):
        raise InputError(
            f"{store.path}: has other physics than the model {run} ({unlike}); train a model on "
            "this store, or give a store of the model's physics."
        )


def _conditions(physics: SolverSettings) -> dict[str, Any]:
    # Damping matters only to a run that is stopped before equilibrium.
    ignored = _NUMERICS if physics.duration_ns else (*_NUMERICS, "damping", "duration_ns")
    conditions = {key: value for key, value in physics.physics().items() if key not in ignored}
    # One direction, given as 1,1,0 or as 2,2,0, may differ in its last digit.
    return conditions | {"field_direction": [round(c, 9) for c in physics.field_direction]}
