"""The standard triangle of cubic directions, ⟨100⟩–⟨110⟩–⟨111⟩, in stereographic projection."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Polygon
from numpy.typing import NDArray

from polyhpc.report.figures import MUTED

_RIGHT, _TOP = np.sqrt(2) - 1, (np.sqrt(3) - 1) / 2


def direction_colours(directions: NDArray) -> NDArray:
    """Return the inverse-pole-figure RGB colours [..., 3] of crystal `directions` [..., 3].

    ⟨100⟩ is red, ⟨110⟩ green and ⟨111⟩ blue.
    """
    low, middle, high = _sorted_components(directions)
    shares = np.stack([high - middle, np.sqrt(2) * (middle - low), np.sqrt(3) * low], axis=-1)
    return np.sqrt(shares / shares.max(axis=-1, keepdims=True))


def in_triangle(directions: NDArray) -> tuple[NDArray, NDArray]:
    """Return the x and y coordinates in the triangle of crystal `directions` [..., 3]."""
    low, middle, high = _sorted_components(directions)
    depth = high + np.linalg.norm(directions, axis=-1)
    return middle / depth, low / depth


def draw_triangle(axes: Axes) -> Polygon:
    """Draw the triangle's outline with labelled corners, and return the outline."""
    arc = np.linspace([1, 1, 0], [1, 1, 1], 20)
    corners = np.column_stack(in_triangle(np.vstack([[1, 0, 0], arc])))
    outline = Polygon(corners, fill=False, edgecolor=MUTED, linewidth=0.8, zorder=0.5)
    axes.add_patch(outline)
    for name, corner, rise in (("100", 0, -11), ("110", 1, -11), ("111", -1, 10)):
        axes.annotate(
            name, corners[corner], (0, rise), textcoords="offset points", ha="center", va="center"
        )
    axes.set(xlim=(-0.06, _RIGHT + 0.06), ylim=(-0.06, _TOP + 0.06), aspect="equal")
    axes.set_axis_off()
    return outline


def draw_colour_key(axes: Axes) -> None:
    """Draw the triangle, filled with the colours of `direction_colours`."""
    u, v = np.meshgrid(np.linspace(0, _RIGHT, 150), np.linspace(0, _TOP, 150))
    colours = direction_colours(np.stack([2 * u, 2 * v, 1 - u**2 - v**2], axis=-1))
    image = axes.imshow(colours, origin="lower", extent=(0, _RIGHT, 0, _TOP))
    image.set_clip_path(draw_triangle(axes))


def _sorted_components(directions: NDArray) -> NDArray:
    return np.moveaxis(np.sort(np.abs(directions)), -1, 0)
