"""Write the structures and campaigns of terfenol-d-bulk's second training (docs/design.md).

    python tools/write_bulk_campaigns.py runs/arranged

The generator gives each grain an orientation of its own. In real samples, like grains lie together
in layers, colonies and split grains. Each campaign has every such kind beside ordinary structures,
at fields and preloads of its own.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

import polyhpc
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.orientation import from_bunge, to_bunge
from polyhpc.structure.texture import component_texture

SEED = 200
CAMPAIGNS, STRUCTURES = 12, 250
CELL_NM = 10_000.0
# A campaign has one field between each two of these, in kA/m.
FIELD_BINS = (2, 12, 30, 70, 170, 400)
Random = np.random.Generator
Ids = NDArray[np.integer]
Grid = tuple[int, ...]


def log_uniform(rng: Random, least: float, most: float) -> float:
    return float(np.exp(rng.uniform(np.log(least), np.log(most))))


def count(rng: Random, least: int, most: int) -> int:
    return round(log_uniform(rng, least, most))


def generated(rng: Random, grid: Grid, grains: int, **keys: object) -> Microstructure:
    keys = {"texture": "mixed", "cell_nm": CELL_NM} | keys
    return polyhpc.generate(int(rng.integers(2**31)), grid=grid, grains=grains, **keys)


def any_grid(rng: Random) -> Grid:
    """A box, or a map."""
    return (int(rng.choice([12, 14, 16])),) * 3 if rng.random() < 0.7 else (36, 36, 1)


def textured(rng: Random, ids: Ids) -> Microstructure:
    """The regions of `ids` as grains, half of the time without any texture."""
    regions, ids = np.unique(ids, return_inverse=True)
    texture = str(rng.choice(["random", "mixed", "blend"], p=[0.5, 0.3, 0.2]))
    euler = generated(rng, (len(regions), 1, 1), len(regions), texture=texture).euler
    return Microstructure(ids, euler, (CELL_NM,) * 3)


def layer_ids(rng: Random, grid: Grid, layers: int) -> Ids:
    """Layers of any thickness, normal to an axis or to a low-index direction."""
    spanned = np.array(grid) > 1
    normal = rng.integers(-2, 3, 3) * spanned * (rng.random() < 0.4)
    if not normal.any():
        normal[rng.choice(np.flatnonzero(spanned))] = 1
    height = np.tensordot(normal, np.indices(grid), 1) % grid[0]
    if rng.random() < 0.4:
        return height * layers // grid[0]
    return np.searchsorted(np.sort(rng.choice(grid[0] - 1, layers - 1, replace=False)), height)


def cut(rng: Random, parent: Microstructure, most_grains: int = 200) -> Microstructure:
    """Each grain of `parent` becomes a colony of grains that are turned a little, or not at all."""
    grid, pieces = parent.shape, count(rng, 2 * parent.grains, most_grains)
    fine = generated(rng, grid, pieces).grain_ids
    if rng.random() < 0.15:
        sides = np.minimum(rng.integers(2, 6), grid)[:, None, None, None]
        blocks = np.indices(grid) * sides // np.array(grid)[:, None, None, None]
        fine = np.ravel_multi_index(tuple(blocks), sides.ravel())
    pairs, ids, voxels = np.unique(
        fine * parent.grains + parent.grain_ids, return_inverse=True, return_counts=True
    )
    piece, colony = np.divmod(pairs, parent.grains)
    if rng.random() < 0.5:
        # Ragged colonies: each piece belongs whole to the colony that holds most of it.
        order = np.lexsort((-voxels, piece))
        colony, ids = colony[order[np.unique(piece[order], return_index=True)[1]]], fine
    spread = np.radians(log_uniform(rng, 1, 25)) * (rng.random() < 0.75)
    turns = component_texture(len(colony), Rotation.identity(), spread, rng)
    if rng.random() < 0.15:
        # Each colony is a fibre about the rod's axis.
        turns = turns * Rotation.from_rotvec(rng.uniform(0, 7, (len(colony), 1)) * [1, 0, 0])
    return Microstructure(ids, to_bunge(turns * from_bunge(parent.euler[colony])), parent.cell_nm)


def twinned(rng: Random, parent: Microstructure) -> Microstructure:
    """Most grains get lamellae of their twin on a {111} plane."""
    axes = rng.choice([-1, 1], (parent.grains, 3)) / np.sqrt(3)
    own = from_bunge(parent.euler)
    euler = np.vstack([parent.euler, to_bunge(own * Rotation.from_rotvec(np.pi * axes))])
    places = np.moveaxis(np.indices(parent.shape), 0, -1)
    height = (places * own.apply(axes)[parent.grain_ids]).sum(axis=-1)
    period = rng.uniform(3, parent.shape[0] / 2, parent.grains)[parent.grain_ids]
    share = (rng.uniform(0.15, 0.5, parent.grains) * (rng.random(parent.grains) < 0.8))[
        parent.grain_ids
    ]
    lamella, within = np.divmod(height / period, 1)
    kind = parent.grain_ids + parent.grains * (within < share)
    # In a map, each lamella is a grain of its own.
    apart = (lamella - lamella.min()).astype(int) * (parent.shape[2] == 1)
    pairs, ids = np.unique(apart * len(euler) + kind, return_inverse=True)
    return Microstructure(ids, euler[pairs % len(euler)], parent.cell_nm)


def ordinary(rng: Random) -> Microstructure:
    grains = count(rng, 6, 300) if rng.random() < 0.96 else count(rng, 400, 1200)
    side = 12 if grains < 40 else 16 if grains < 180 else 20 if grains < 400 else 24
    keys: dict[str, object] = {"texture": "blend"} if rng.random() < 0.2 else {}
    if rng.random() < 0.3:
        keys["elongation"] = rng.uniform(2.5, 5) if rng.random() < 0.8 else rng.uniform(0.2, 0.4)
        keys["elongation_axis"] = str(rng.choice(list("xxxyz")))
    if rng.random() < 0.2:
        return generated(rng, (3 * side, 3 * side, 1), grains, **keys)
    return generated(rng, (side,) * 3, grains, **keys)


def ideal(rng: Random) -> Microstructure:
    """Single crystals, and textures with no scatter."""
    if rng.random() < 0.5:
        return generated(rng, (4, 4, 4), 1, **({"spread_deg": 0} if rng.random() < 0.6 else {}))
    return generated(rng, (10, 10, 10), count(rng, 2, 40), spread_deg=0)


def bicrystal(rng: Random) -> Microstructure:
    grid = any_grid(rng)
    if rng.random() < 0.6:
        return textured(rng, layer_ids(rng, grid, 2))
    if rng.random() < 0.5:
        return textured(rng, generated(rng, grid, count(rng, 2, 8)).grain_ids % 2)
    offsets = (np.moveaxis(np.indices(grid), 0, -1) + 0.5) / grid - 0.5
    radii = rng.uniform(0.2, 0.6, 3 if rng.random() < 0.5 else 1)
    return textured(rng, np.linalg.norm(offsets / radii, rng.choice([2, np.inf]), axis=-1) < 1)


def layered(rng: Random) -> Microstructure:
    ids = layer_ids(rng, any_grid(rng), count(rng, 2, 8))
    layers = textured(rng, ids % 2 if rng.random() < 0.2 else ids)
    return cut(rng, layers) if rng.random() < 0.75 else layers


def colonial(rng: Random) -> Microstructure:
    return cut(rng, textured(rng, generated(rng, any_grid(rng), count(rng, 2, 30)).grain_ids))


def with_twins(rng: Random) -> Microstructure:
    return twinned(rng, generated(rng, any_grid(rng), count(rng, 1, 12)))


def scanned(rng: Random) -> Microstructure:
    """A window on a larger section, with small grains among large ones, and some split."""
    width, height = (36, 36) if rng.random() < 0.5 else rng.permutation([48, 24])
    grains = count(rng, 8, 400)
    whole = generated(rng, (60, 60, 1), grains, size_spread=rng.uniform(0.2, 0.6)).grain_ids
    if rng.random() < 0.5:
        small = generated(rng, (60, 60, 1), count(rng, 100, 700)).grain_ids
        whole = np.where((rng.random(700) < log_uniform(rng, 0.02, 0.4))[small], -1 - small, whole)
    window = textured(rng, whole[:width, :height])
    if rng.random() < 0.25 and window.grains < 60:
        return twinned(rng, window)
    return cut(rng, window, 300) if rng.random() < 0.4 and window.grains < 100 else window


KINDS: dict[Callable[[Random], Microstructure], float] = {
    ordinary: 0.3,
    ideal: 0.06,
    bicrystal: 0.14,
    layered: 0.18,
    colonial: 0.14,
    with_twins: 0.05,
    scanned: 0.13,
}


def write_campaign(folder: Path, number: int) -> None:
    """Write `folder`/NN.yaml, and its structures in `folder`/NN/."""
    rng, files = np.random.default_rng([SEED, number]), folder / f"{number:02d}"
    files.mkdir(parents=True, exist_ok=True)
    for index, place in enumerate(rng.choice(len(KINDS), STRUCTURES, p=list(KINDS.values()))):
        kind = list(KINDS)[place]
        polyhpc.save(kind(rng), files / f"{kind.__name__}-{number:02d}-{index:03d}.npz")
    fields = [round(log_uniform(rng, *FIELD_BINS[i : i + 2]), 1) for i in range(5)]
    preloads = [round(rng.uniform(-9, 0), 1), round(rng.uniform(-30, -9), 1)]
    # The ends of both ranges need labels too.
    if number % 3 == 0:
        preloads[0], fields[-1] = 0, FIELD_BINS[-1]
    if number % 4 == 1:
        preloads[1] = -30
    campaign = {
        "store": str(folder / "store"),
        "structures": {"files": [str(files / "*.npz")]},
        "fields_kA_m": [0, *fields],
        "sweep": {"stress_mpa": preloads},
    }
    files.with_suffix(".yaml").write_text(yaml.safe_dump(campaign, default_flow_style=None))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    for number in range(CAMPAIGNS):
        write_campaign(folder, number)
