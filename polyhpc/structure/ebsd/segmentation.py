"""Joining a map's points into grains, and turning the map into the frame of its Euler angles."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import distance_transform_edt
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.transform import Rotation

from polyhpc.core.limits import check_grains
from polyhpc.errors import InputError
from polyhpc.structure.ebsd.grid import ScanGrid, place
from polyhpc.structure.ebsd.points import Points
from polyhpc.structure.grain_map import GrainMap, Scan
from polyhpc.structure.orientation import (
    angle_between,
    from_bunge,
    means_and_offsets,
    off_cube_axes,
    to_bunge,
)
from polyhpc.structure.read_options import SCAN_FRAMES, ReadOptions

# A grain of fewer points is a speck, and is most likely a point that was indexed wrongly.
FEWEST_POINTS = 4
# If specks hold more of the map than this, the step is as large as the grains, and they are real.
MOST_SPECKS = 0.25
_NO_GRAIN = -1
_PAIRS_AT_ONCE = 2**18


def grains_of(points: Points, options: ReadOptions) -> GrainMap:
    """The map's grains, one voxel thick, with a voxel for each point."""
    _require_known_phases(points)
    grid, indexed = place(points), points.phase > 0
    rotations = from_bunge(np.where(indexed[:, None], points.euler, 0))
    largest_angle = np.radians(options.grain_angle_deg)
    region, euler = _regions(points, rotations, grid, largest_angle)
    # The last entry stands for the places that have no point.
    ids = np.append(np.where(indexed, region, _NO_GRAIN), _NO_GRAIN)[grid.point]
    folded = _without_specks(ids, np.append(points.phase, 0)[grid.point], grid.step_um)

    kept = np.unique(folded[folded != _NO_GRAIN])
    check_grains(len(kept), points.path)
    number = np.full(region.max() + 2, len(kept), np.int32)
    number[kept] = np.arange(len(kept))
    phase = np.zeros(region.max() + 1, np.int32)
    phase[region] = points.phase

    frame = options.scan_frame or points.usual_frame
    scan = Scan(
        points=len(points.lines),
        columns=grid.point.shape[0],
        rows=grid.point.shape[1],
        grid="square" if grid.shifted_rows is None else "hexagonal",
        step_um=grid.step_um[0],
        indexed=int(indexed.sum()),
        specks=int(np.count_nonzero(folded != ids)),
        frame=frame,
    )
    dx, dy = grid.step_um
    as_scanned = GrainMap(
        points.path,
        number[folded][..., None],
        np.arange(1, len(kept) + 1),
        euler[kept],
        (dx, dy, dx),
        unit="µm",
        phases=phase[kept].astype(str),
        lattices={str(n): crystal.lattice for n, crystal in points.crystals.items()},
        substances={str(n): crystal.name for n, crystal in points.crystals.items()},
        scan=scan,
        measured_off_axes=off_cube_axes(rotations[indexed].as_matrix()).mean(axis=0),
    )
    return _in_euler_frame(as_scanned, *SCAN_FRAMES[frame])


def _require_known_phases(points: Points) -> None:
    if not points.phase.any():
        raise InputError(f"{points.path}: none of its points was indexed; export an indexed map.")
    if not (known := np.isin(points.phase, [0, *points.crystals])).all():
        point = known.argmin()
        raise InputError(
            f"{points.path}: line {points.lines[point]:,} has phase {points.phase[point]}, and the "
            f"header lists {', '.join(map(str, points.crystals))}; export the map again."
        )


def _regions(
    points: Points, rotations: Rotation, grid: ScanGrid, largest_angle: float
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Each point's region, and each region's orientation as Bunge angles [regions, 3]."""
    links = _links(points, rotations, grid, largest_angle)
    joined = _connected(links, grid, len(points.phase))
    split, euler = _split_where_bent(points, rotations, joined, largest_angle)
    if split.max() == joined.max():
        return joined, euler
    # A part may lie in several pieces, some of which are specks.
    region = _connected(links[:, split[links[0]] == split[links[1]]], grid, len(split))
    return region, euler[split[np.unique(region, return_index=True)[1]]]


def _links(
    points: Points, rotations: Rotation, grid: ScanGrid, largest_angle: float
) -> NDArray[np.int32]:
    """[2, pairs]: the neighbours of one phase that differ by under `largest_angle`."""
    phase, quaternions = np.append(points.phase, 0), rotations.as_quat().astype(np.float32)
    joined = [np.zeros((2, 0), np.int32)]
    for number, crystal in points.crystals.items():
        for sides in grid.neighbours():
            pairs = np.compress((phase[sides[0]] == number) & (phase[sides[1]] == number), sides, 1)
            for start in range(0, pairs.shape[1], _PAIRS_AT_ONCE):
                first, second = part = pairs[:, start : start + _PAIRS_AT_ONCE]
                # Most neighbours are close as they are written, with no symmetry to try.
                cosine = np.einsum("ij,ij->i", quaternions[first], quaternions[second])
                close = np.abs(cosine) > np.cos(largest_angle / 2) + 1e-6
                if len(far := np.flatnonzero(~close)):
                    turned = rotations[first[far]], rotations[second[far]]
                    close[far] = angle_between(*turned, crystal.symmetry) < largest_angle
                joined.append(part[:, close])
    return np.concatenate(joined, axis=1)


def _connected(links: NDArray[np.int32], grid: ScanGrid, count: int) -> NDArray[np.int32]:
    """For each of `count` points, a number that it shares with all that `links` join it to."""
    graph = coo_array((np.ones(links.shape[1], bool), tuple(links)), (count, count))
    _, region = connected_components(graph, directed=False)
    # Numbered as they lie on the grid, so that the order of the file's lines does not matter.
    _, first_place = np.unique(region[grid.point[grid.point >= 0]], return_index=True)
    return np.argsort(np.argsort(first_place)).astype(np.int32)[region]


def _split_where_bent(
    points: Points, rotations: Rotation, region: NDArray[np.int32], largest_angle: float
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """Each point's region again, and each region's mean orientation as Bunge angles [regions, 3].

    Small steps can join orientations that no one mean stands for. So a region is halved until its
    points are within `largest_angle` of their mean, as a root mean square.
    """
    region, euler = region.copy(), np.zeros((region.max() + 1, 3))
    # By position, because a mean starts from its region's first point.
    order = np.lexsort(points.position_um.T)
    for number, crystal in points.crystals.items():
        own = order[points.phase[order] == number]
        while len(own):
            regions, place = np.unique(region[own], return_inverse=True)
            means, turns = means_and_offsets(rotations[own], place, crystal.symmetry)
            euler[regions] = to_bunge(means)
            variance = np.bincount(place, np.square(turns).sum(axis=1)) / np.bincount(place)
            is_bent = (variance > largest_angle**2)[place]
            own, turns = own[is_bent], turns[is_bent]
            bent, place = np.unique(place[is_bent], return_inverse=True)
            moved = _beyond_the_middle(turns, place, len(bent))
            region[own[moved]] = len(euler) + place[moved]
            euler = np.vstack([euler, np.zeros((len(bent), 3))])
    return region, euler


def _beyond_the_middle(
    turns: NDArray[np.float64], group: NDArray[np.intp], groups: int
) -> NDArray[np.bool_]:
    """Parts each group of `turns` [points, 3], whose mean is zero, across its widest spread."""
    scatter = np.zeros((groups, 3, 3))
    np.add.at(scatter, group, turns[:, :, None] * turns[:, None, :])
    widest = np.linalg.eigh(scatter).eigenvectors[..., -1]
    return np.einsum("ij,ij->i", turns, widest[group]) > 0


def _without_specks(
    ids: NDArray[np.int32], phase: NDArray[np.int32], step_um: tuple[float, float]
) -> NDArray[np.int32]:
    """Give each speck to the nearest grain of its own phase.

    One that lies deep in another phase stays, as a particle. So no phase gains or loses a point.
    """
    indexed = ids != _NO_GRAIN
    is_speck = indexed & (np.bincount(ids[indexed])[ids] < FEWEST_POINTS)
    if not 0 < is_speck.sum() <= MOST_SPECKS * indexed.sum():
        return ids
    in_grain, folded = indexed & ~is_speck, ids.copy()
    to_any_um = distance_transform_edt(~in_grain, step_um)
    for number in np.intersect1d(phase[is_speck], phase[in_grain]):
        own = phase == number
        to_own_um, nearest = distance_transform_edt(~(own & in_grain), step_um, return_indices=True)
        moved = own & is_speck & (to_own_um <= to_any_um + max(step_um))
        folded[moved] = ids[tuple(nearest[:, moved])]
    return folded


def _in_euler_frame(grains: GrainMap, map_x: str, map_y: str) -> GrainMap:
    """`map_x` and `map_y`, such as "−y", are where the map's axes point in the Euler frame."""
    ids = grains.grain_ids[:: -1 if "−" in map_x else 1, :: -1 if "−" in map_y else 1]
    dx, dy, dz = grains.spacing
    if "y" in map_x:
        ids, dx, dy = ids.swapaxes(0, 1), dy, dx
    return replace(grains, grain_ids=np.ascontiguousarray(ids), spacing=(dx, dy, dz))
