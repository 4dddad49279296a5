"""Figures of the attributions of a model's predictions to grains."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from polyhpc.core.display import Display
from polyhpc.learn.explain.attributions import Explained
from polyhpc.learn.explain.pictures import Picture
from polyhpc.report.figures import COLOURS, INK, styled
from polyhpc.report.grains import draw_surface
from polyhpc.report.panel import Panel, new_axes
from polyhpc.report.triangle import draw_triangle, in_triangle
from polyhpc.structure.orientation import from_bunge


def ranked_grains(explained: Explained, how: Display) -> pd.DataFrame:
    """A row for each grain, from the highest `Explained.excess` to the lowest."""
    table = {
        "Grain": range(len(explained.volume_fraction)),
        "Volume (%)": 100 * explained.volume_fraction,
        how.labelled("Attribution"): how.scale * explained.grain_attribution,
        how.labelled("Per volume, less the mean"): how.scale * explained.excess,
    }
    return pd.DataFrame(table).iloc[np.argsort(-explained.excess, kind="stable")]


@styled
def painted_box(picture: Picture, explained: Explained, how: Display) -> Figure:
    """Draw a structure's box with each grain coloured by its `Explained.excess`."""
    assert picture.surface
    figure, axes = new_axes(3.6)
    draw_surface(axes, picture.surface, _colours(figure, axes, explained, how)[:, :3])
    return figure


@styled
def painted_orientations(
    picture: Picture, explained: Explained, how: Display, field_direction: Sequence[float]
) -> Figure:
    """Draw an inverse pole figure of the unit vector `field_direction`, in the same colours.

    Each grain is a disc whose area shows its volume.
    """
    figure, axes = new_axes(3.3)
    order = np.argsort(-explained.volume_fraction)
    draw_triangle(axes)
    axes.scatter(
        *in_triangle(np.asarray(field_direction) @ from_bunge(picture.euler[order]).as_matrix()),
        np.clip(4000 * explained.volume_fraction[order], 3, 300),
        _colours(figure, axes, explained, how)[order],
        edgecolors=INK,
        linewidths=0.2,
        rasterized=True,
    )
    return figure


@styled
def size_analysis(structures: Sequence[Explained], how: Display) -> list[Panel]:
    """A histogram of `size_r2`, and size against attribution at its two extremes."""
    ranked = sorted(structures, key=lambda one: one.size_r2)
    numbers = pd.DataFrame([(one.name, one.size_r2) for one in ranked], columns=["Structure", "R²"])
    figure, axes = new_axes()
    axes.hist(numbers["R²"], np.linspace(0, 1, 21).tolist(), rwidth=0.9)
    axes.set(xlabel="R² of size against |attribution|", ylabel="Structures")
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    panels = [Panel("Histogram of R²", figure, numbers, "All explained structures")]
    for one, word in ((ranked[0], "Lowest"), (ranked[-1], "Highest")):
        figure, axes = new_axes()
        points = 100 * one.volume_fraction, how.scale * np.abs(one.grain_attribution)
        axes.scatter(*points, 12, COLOURS[0], alpha=0.7, linewidths=0, rasterized=True)
        axes.set(xlabel="Grain's share of the volume (%)", ylabel=how.labelled("|Attribution|"))
        axes.set(xlim=(0, None), ylim=(0, None))
        title = f"{word}: R² = {one.size_r2:.2f}"
        panels.append(Panel(title, figure, ranked_grains(one, how), one.name))
    return panels


def _colours(figure: Figure, axes: Axes, explained: Explained, how: Display) -> np.ndarray:
    """[grains, 4]: red for a grain that raises the quantity, and blue for one that lowers it.

    This draws their scale too.
    """
    values = how.scale * explained.excess
    # Grains of a few voxels give outliers, which must not set the scale.
    most = np.quantile(abs(values), 0.98, weights=explained.volume_fraction, method="inverted_cdf")
    reach = max(float(most), how.last_digit)
    scale = ScalarMappable(Normalize(-reach, reach), "RdBu_r")
    label = how.labelled("Per volume, less the mean")
    figure.colorbar(scale, ax=axes, location="bottom", shrink=0.8, label=label, extend="both")
    return scale.to_rgba(values)
