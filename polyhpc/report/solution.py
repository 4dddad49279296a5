"""The plot of a simulation: λeff against the field, and a slice of the final magnetisation."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D
from numpy.typing import NDArray

from polyhpc.core.display import PPM
from polyhpc.core.quantities import Result
from polyhpc.report.figures import COLOURS, INK, save, styled
from polyhpc.report.grains import draw_face

_ARROWS_ACROSS = 20


@styled
def plot_solution(
    path: Path,
    results: Sequence[Result],
    field_kA_m: float,
    m_slice: NDArray,
    grain_slice: NDArray,
    cell_nm: Sequence[float],
    conditions: str,
) -> None:
    """Save the plot of a sweep.

    Args:
        path: The picture to write.
        results: One for each field, in the order visited.
        field_kA_m: The field of the slice.
        m_slice: [3, x, y]: the magnetisation over Ms in one plane.
        grain_slice: [x, y]: the grain ids in that plane.
        cell_nm: The voxel's edges.
        conditions: The method, material, boundary and preload, which head the plot.
    """
    figure = Figure(figsize=(10, 4.3))
    curve, plane = figure.subplots(1, 2)
    draw_curve(curve, results)
    draw_magnetisation(plane, m_slice, grain_slice, cell_nm)
    plane.set_title(f"m at {field_kA_m:g} kA/m")
    figure.suptitle(conditions, parse_math=False)
    save(figure, path)


def draw_curve(axes: Axes, results: Sequence[Result]) -> None:
    """Plot λeff in ppm against the field. Points are joined in order, so a loop is drawn as one."""
    fields = np.array([result.field_kA_m for result in results])
    strains = PPM * np.array([result.lambda_eff for result in results])
    failed = ~np.array([result.converged for result in results])
    along_field = PPM * np.array([result.lambda_along_field for result in results])
    axes.plot(fields, strains, "o-", markersize=4, label="along x")
    if not np.allclose(along_field, strains, atol=0.01):
        axes.plot(fields, along_field, "s--", markersize=4, label="along the field")
    if failed.any():
        axes.plot(fields[failed], strains[failed], "x", c=COLOURS[4], ms=10, label="not converged")
    if len(axes.lines) > 1:
        axes.legend()
    axes.set(xlabel="Field (kA/m)", ylabel="λeff (ppm)", title="Magnetostriction")
    axes.grid(alpha=0.25)


def draw_magnetisation(
    axes: Axes, m_slice: NDArray, grain_slice: NDArray, cell_nm: Sequence[float]
) -> None:
    """Draw the in-plane magnetisation as arrows, and its z component as colour.

    The arguments after `axes` are those of `plot_solution`.
    """
    nx, ny = grain_slice.shape
    unit, unit_nm = ("µm", 1e3) if nx * cell_nm[0] >= 5000 else ("nm", 1)
    dx, dy = (edge / unit_nm for edge in cell_nm[:2])
    limit = max(float(np.abs(m_slice[2]).max()), 0.05)
    scale = ScalarMappable(Normalize(-limit, limit), matplotlib.colormaps["coolwarm"])
    draw_face(axes, scale.to_rgba(m_slice[2]), grain_slice, Affine2D().scale(dx, dy))
    gap = max(max(nx * dx, ny * dy) / _ARROWS_ACROSS, min(dx, dy))
    i, j = np.meshgrid(_spaced(nx, gap / dx), _spaced(ny, gap / dy), indexing="ij")
    axes.quiver(
        (i + 0.5) * dx,
        (j + 0.5) * dy,
        *m_slice[:2, i, j],
        color=INK,
        pivot="middle",
        scale_units="x",
        scale=1.25 / gap,
        width=0.004,
    )
    axes.set(xlim=(0, nx * dx), ylim=(0, ny * dy), xlabel=f"x ({unit})", ylabel=f"y ({unit})")
    axes.figure.colorbar(scale, cax=axes.inset_axes((1.04, 0, 0.04, 1)), label="m along z")


def _spaced(voxels: int, gap: float) -> NDArray[np.int_]:
    stride = min(max(round(gap), 1), voxels)
    return np.arange(stride // 2, voxels, stride)
