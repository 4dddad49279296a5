"""The numbers by which a structure is compared with those that a model was trained on."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyhpc.learn.samples import Sample
from polyhpc.learn.texture import is_along_x, texture_moments
from polyhpc.structure.graph import GrainGraph


class Measure(NamedTuple):
    meaning: str
    step: float
    """The unit of distance, too small to matter. Of the logarithm, where `logarithmic`."""
    logarithmic: bool = True
    chosen: bool = False
    """Whether users set it, so that it never passes the trained extremes by chance."""
    usual: float | None = None
    """Its value for equiaxed grains on cubic voxels, if it is a shape."""


MEASURES = {
    "grains": Measure("the number of grains", 0.2),
    "cell_nm": Measure("the voxel size", 0.1, chosen=True),
    "cell_aspect": Measure("the voxel's longest edge over its shortest", 0.05, usual=1),
    "grain_size_nm": Measure("the grain size", 0.1),
    "size_spread": Measure("the spread of grain sizes", 0.08, logarithmic=False),
    **{
        f"elongation_{axis}": Measure(f"the grains' elongation along {axis}", 0.1, usual=1)
        for axis in "xyz"
    },
    "slant": Measure("the grains' elongation along a diagonal", 0.06, logarithmic=False, usual=0),
    "texture_sharpness": Measure("the sharpness of the texture", 0.06, logarithmic=False),
    "texture_towards_111": Measure("the share of ⟨111⟩ along the field", 0.06, logarithmic=False),
    "texture_off_100_planes": Measure("the field's angle to {100} planes", 0.08, logarithmic=False),
    "texture_tilt": Measure("the lopsidedness of the texture", 0.08, logarithmic=False),
    "texture_towards_111_x": Measure("the share of ⟨111⟩ along x", 0.06, logarithmic=False),
}
# Columns and layers that span the box have no length to measure, and count as this elongated.
MOST_ELONGATION = 20


def measure(sample: Sample, field_direction: Sequence[float]) -> dict[str, float]:
    """The values of `MEASURES`. A graph that came without voxels has none of its grains' shape."""
    graph, moments = sample.graph, texture_moments(sample, field_direction)
    diameters = np.log(graph.voxels) / 3
    mean_diameter = sample.volume_fraction @ diameters
    values = {
        "grains": graph.grains,
        "cell_nm": math.cbrt(sample.voxel_nm3),
        "cell_aspect": max(sample.cell_nm) / min(sample.cell_nm),
        "grain_size_nm": math.cbrt(graph.voxels.mean() * sample.voxel_nm3),
        # By volume, so that a few stray voxels do not count.
        "size_spread": math.sqrt(sample.volume_fraction @ (diameters - mean_diameter) ** 2),
        **_grain_shape(graph),
        "texture_sharpness": moments.sharpness,
        # 0 where ⟨100⟩ lies along the direction in every grain, and 1 where ⟨111⟩ does.
        "texture_towards_111": 3 * moments.pairs,
        # This tells ⟨110⟩, at 0, from ⟨112⟩, at 0.5, which the last does not.
        "texture_off_100_planes": 27 * moments.triple,
        # 0 where the grains' torques on a saturated magnetisation cancel, and at most about 1.
        "texture_tilt": 3.5 * math.sqrt(moments.common_torque),
    }
    if not is_along_x(field_direction):
        values["texture_towards_111_x"] = 3 * texture_moments(sample).pairs
    return values


def in_steps(name: str, values: ArrayLike) -> NDArray[np.float64]:
    """Values of a measure on its scale of distance."""
    kind = MEASURES[name]
    return (np.log(values) if kind.logarithmic else np.asarray(values)) / kind.step


def _grain_shape(graph: GrainGraph) -> dict[str, float]:
    if graph.axis_area_nm2 is None or graph.normal is None:
        return {}
    if not len(graph.edges):
        return {"elongation_x": 1, "elongation_y": 1, "elongation_z": 1, "slant": 0}
    # A line along an axis meets boundaries as often as their area looks along it.
    facing = graph.axis_area_nm2.sum(axis=0)
    lengths = 1 / np.maximum(facing, facing.max() / MOST_ELONGATION)
    elongation = lengths / np.sqrt(lengths.prod() / lengths)
    # Those areas miss a diagonal elongation, which shows in the contacts' normals.
    fabric = (graph.normal.T * graph.axis_area_nm2.sum(axis=1)) @ graph.normal
    slant = np.linalg.norm(np.triu(fabric, 1)) / facing.sum() * 3
    shape = {f"elongation_{axis}": value for axis, value in zip("xyz", elongation, strict=True)}
    return {name: float(value) for name, value in (shape | {"slant": slant}).items()}
