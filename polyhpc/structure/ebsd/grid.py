"""Putting a map's points on a square or hexagonal grid, by their positions alone."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyhpc.core.limits import MAX_SCAN_POINTS
from polyhpc.errors import InputError
from polyhpc.structure.ebsd.points import Points

# Positions are printed with few digits, so each may lie this share of a step off its place.
_ROUNDING = 0.25
ABSENT = -1


@dataclass(frozen=True)
class ScanGrid:
    """A hexagonal grid's rows are half a step apart along x. Here they are lined up."""

    point: NDArray[np.int32]
    """[columns, rows]: the point at each place, or `ABSENT`."""
    step_um: tuple[float, float]
    """Between columns, and between rows."""
    shifted_rows: int | None
    """For a hexagonal grid, 0 if the even rows lie further along x, and 1 if the odd ones do."""

    def neighbours(self) -> list[tuple[NDArray[np.int32], NDArray[np.int32]]]:
        """The pairs of places that touch, as arrays of the points on either side."""
        p = self.point
        pairs = [(p[:-1], p[1:]), (p[:, :-1], p[:, 1:])]
        if (shifted := self.shifted_rows) is not None:
            pairs.append((p[:-1, shifted:-1:2], p[1:, shifted + 1 :: 2]))
            pairs.append((p[1:, 1 - shifted : -1 : 2], p[:-1, 2 - shifted :: 2]))
        return [(first.ravel(), second.ravel()) for first, second in pairs]


def place(points: Points) -> ScanGrid:
    """The grid of the points, or an error that names a line which does not fit one."""
    _require_count(points)
    (column, dx), (row, dy) = (_steps(points, axis) for axis in range(2))
    shifted_rows, parity = None, (column + row) % 2
    if dx and dy and (parity == parity[0]).all():
        column, dx, shifted_rows = column // 2, 2 * dx, 1 - int(parity[0])
    shape = int(column.max()) + 1, int(row.max()) + 1
    if shape[0] * shape[1] > min(4 * len(row), 2 * MAX_SCAN_POINTS):
        stray = np.abs(points.position_um - np.median(points.position_um, axis=0)).max(1).argmax()
        raise _off_grid(points, stray)
    point = np.full(shape, ABSENT, np.int32)
    point[column, row] = order = np.arange(len(row))
    if len(repeated := np.flatnonzero(point[column, row] != order)):
        first = repeated[0]
        lines = points.lines[first], points.lines[point[column[first], row[first]]]
        raise InputError(
            f"{points.path}: lines {lines[0]:,} and {lines[1]:,} are at the same position; export "
            "one flat map to a file."
        )
    if shifted_rows is not None and shape[0] > 1:
        # Shifted rows are a point shorter. Their last point stands in.
        last, before = point[-1, shifted_rows::2], point[-2, shifted_rows::2]
        np.copyto(last, before, where=last == ABSENT)
    _require_whole_last_row(points, point)
    return ScanGrid(point, (dx or dy, dy or dx), shifted_rows)


def _steps(points: Points, axis: int) -> tuple[NDArray[np.int64], float]:
    """How many steps each point lies along an axis, and the step, which is 0 if all are level."""
    positions = points.position_um[:, axis]
    if not (finite := np.isfinite(positions)).all():
        raise _off_grid(points, finite.argmin())
    values, which, counts = np.unique(positions, return_inverse=True, return_counts=True)
    if len(values) == 1:
        return np.zeros(len(positions), np.int64), 0.0
    # The step is the gap that covers most of the map. Rounding adds tiny ones, and strays lie out.
    gaps, (low, high) = np.diff(values), np.quantile(positions, [0.05, 0.95], method="nearest")
    inner = gaps[(low <= values[:-1]) & (values[1:] <= high)] if low < high else gaps
    usual = np.quantile(inner, 0.5, weights=inner, method="inverted_cdf")
    steps = np.append(0, np.rint(gaps / usual).cumsum())
    step, start = np.polyfit(steps, values, 1, w=np.sqrt(counts))
    error = np.abs(values - start - step * steps)
    if error.max() > _ROUNDING * step:
        raise _off_grid(points, error[which].argmax())
    return steps.astype(np.int64)[which], float(f"{step:.5g}")


def _require_count(points: Points) -> None:
    found, last = len(points.lines), points.lines[-1]
    if found < (points.promised or 0):
        raise InputError(
            f"{points.path}: ends at line {last:,}, with {found:,} of the {points.promised:,} "
            "points that its header states; copy it again, or if it was cropped on purpose, "
            "correct the header's counts."
        )
    if found == 1:
        raise InputError(f"{points.path}: has a single point, on line {last:,}; export a map.")


def _require_whole_last_row(points: Points, point: NDArray[np.int32]) -> None:
    """Without counts in the header, only a short last row shows that a file was cut."""
    holes = (point == ABSENT).any(axis=0)
    if holes.sum() == 1 and point[:, holes].max() == len(points.lines) - 1 and not points.promised:
        raise InputError(
            f"{points.path}: ends at line {points.lines[-1]:,}, in the middle of a row of the map; "
            "copy it again, or delete that row."
        )


def _off_grid(points: Points, point: int | np.integer) -> InputError:
    x, y = points.position_um[point]
    return InputError(
        f"{points.path}: line {points.lines[point]:,} is at x = {x:g}, y = {y:g}, which is not on "
        "a square or hexagonal grid with the other points; export a regular map."
    )
