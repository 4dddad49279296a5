"""Which network stands behind a choice of `model`, for a given task."""

from polyhpc.core.case import Conditions
from polyhpc.learn.models.base import Model
from polyhpc.learn.models.grain import GrainModel
from polyhpc.learn.models.paper import PaperModel
from polyhpc.learn.models.pooled.response import ResponseModel
from polyhpc.learn.models.pooled.stiffness import StiffnessModel
from polyhpc.learn.settings import Architecture
from polyhpc.learn.task import Task


def new_model(
    architecture: Architecture,
    physics: Conditions,
    contact_areas: bool = True,
    task: Task | None = None,
    fingerprint: int = 0,
) -> Model:
    """Build an untrained model. The arguments are those of `Model` and of `GrainModel`."""
    task = task or Task()
    if architecture.model == "paper":
        return PaperModel(architecture, physics, contact_areas)
    if not physics.method.is_magnetic:
        return StiffnessModel(architecture, physics, contact_areas, task)
    if task.has_mean_field(physics):
        return GrainModel(architecture, physics, contact_areas, fingerprint)
    return ResponseModel(architecture, physics, contact_areas, task)
