"""Figures of what a model attributes its predictions to."""

from collections.abc import Sequence

import numpy as np
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from polyhpc.learn.attributions import Explained
from polyhpc.report.figures import COLOURS, INK, PPM, styled
from polyhpc.report.grains import draw_grains
from polyhpc.report.triangle import draw_triangle, in_triangle
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.orientation import from_bunge


@styled
def painted_box(structure: Microstructure, explained: Explained) -> Figure:
    figure = Figure(figsize=(3.3, 3.6))
    axes = figure.subplots()
    values = PPM * explained.grain_attribution
    scale = _colour_scale(values.min(), values.max())
    draw_grains(axes, structure.grain_ids, scale.to_rgba(values)[:, :3], structure.cell_edges_nm())
    figure.colorbar(scale, ax=axes, location="bottom", shrink=0.8, label="Attribution (ppm)")
    return figure


@styled
def painted_orientations(
    euler: NDArray, explained: Explained, field_direction: Sequence[float]
) -> Figure:
    """Each grain as a disc at its crystal direction along the field, sized by its volume."""
    figure = Figure(figsize=(3.3, 3.3))
    axes = figure.subplots()
    values = PPM * explained.grain_attribution / explained.volume_fraction
    # Dividing by the volume of a grain of a few voxels can give any value at all.
    scale = _colour_scale(*np.quantile(values, [0.02, 0.98]))
    order = np.argsort(-explained.volume_fraction)
    draw_triangle(axes)
    axes.scatter(
        *in_triangle(np.asarray(field_direction) @ from_bunge(euler[order]).as_matrix()),
        np.clip(4000 * explained.volume_fraction[order], 3, 300),
        scale.to_rgba(values[order]),
        edgecolors=INK,
        linewidths=0.2,
        rasterized=True,
    )
    label = "Attribution / volume fraction (ppm)"
    figure.colorbar(scale, ax=axes, location="bottom", shrink=0.8, label=label, extend="both")
    return figure


@styled
def size_analysis(structures: Sequence[Explained]) -> Figure:
    """The spread of R², and the grains of the structures with the lowest and highest."""
    ranked = sorted(structures, key=lambda one: one.size_r2)
    figure = Figure(figsize=(10, 3.3))
    spread, *examples = figure.subplots(1, 3)
    spread.hist([one.size_r2 for one in ranked], np.linspace(0, 1, 21), rwidth=0.9)
    spread.set(
        xlabel="R² of size against |attribution|", ylabel="Structures", title="All explained"
    )
    spread.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    for axes, one, word in zip(
        examples, (ranked[0], ranked[-1]), ("Lowest", "Highest"), strict=True
    ):
        points = 100 * one.volume_fraction, PPM * np.abs(one.grain_attribution)
        axes.scatter(*points, 12, COLOURS[0], alpha=0.7, linewidths=0, rasterized=True)
        axes.set(xlabel="Grain's share of the volume (%)", ylabel="|Attribution| (ppm)")
        axes.set(title=f"{word}: R² = {one.size_r2:.2f}", xlim=(0, None), ylim=(0, None))
    return figure


def _colour_scale(low: float, high: float) -> ScalarMappable:
    """Blue lowers λeff and red raises it; values of nearly one sign get a one-sided scale."""
    reach = max(-low, high, 1e-9)
    if min(-low, high) > 0.1 * reach:
        return ScalarMappable(Normalize(-reach, reach), "RdBu_r")
    return ScalarMappable(Normalize(low, high), "YlOrRd" if high >= reach else "Blues_r")
