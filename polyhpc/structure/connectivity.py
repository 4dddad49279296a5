"""Along which axes a porous solid holds together across the periodic box."""

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray


def spanned_axes(solid: NDArray[np.bool_]) -> list[set[int]]:
    """For each piece of `solid` [x, y, z] that meets a face of the box, the axes that it spans.

    A piece is joined through voxel faces. It spans an axis if a path inside it leads from a voxel
    to a periodic copy of that voxel straight along the axis. Only so can it carry a load.
    """
    from scipy.ndimage import label

    parts, _ = label(solid)
    crossings = defaultdict(list)
    for axis, step in enumerate(np.eye(3, dtype=int)):
        facing = np.column_stack([parts.take(side, axis).ravel() for side in (-1, 0)])
        for before, after in np.unique(facing[facing.all(axis=1)], axis=0).tolist():
            crossings[before].append((after, step))
            crossings[after].append((before, -step))

    spans, copy_of = [], {}
    for first in crossings:
        if first in copy_of:
            continue
        copy_of[first], waiting, loops = np.zeros(3, int), [first], []
        while waiting:
            part = waiting.pop()
            for other, step in crossings[part]:
                if other not in copy_of:
                    copy_of[other] = copy_of[part] + step
                    waiting.append(other)
                loops.append(copy_of[part] + step - copy_of[other])
        projector = np.linalg.pinv(loops) @ loops
        spans.append(set(np.flatnonzero(np.isclose(projector.diagonal(), 1)).tolist()))
    return spans
