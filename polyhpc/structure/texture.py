"""Drawing grain orientations from a family of textures."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from polyhpc.structure.orientation import from_bunge
from polyhpc.structure.settings import USUAL, GeneratorSettings

FAMILIES = ("random", "fibre", "component")
# Random textures differ only by chance, so they need fewer examples than the other two.
_MIXED_SHARES = (0.2, 0.45, 0.35)
_MIXED_SPREAD_DEG = (3.0, 40.0)
# Crystals are grown along low-index directions, and these hold the extremes of magnetostriction.
_GROWTH_DIRECTIONS = ((1, 0, 0), (1, 1, 0), (1, 1, 1), (1, 1, 2))
# Of the Dirichlet distribution of a blend's shares. At 1, one part would often be nearly all.
_BLEND_EVENNESS = 3


class _Recipe(NamedTuple):
    family: str
    spread_deg: float
    direction: ArrayLike
    axis: ArrayLike
    centre: Rotation


def draw_texture(
    settings: GeneratorSettings, grains: int, rng: np.random.Generator
) -> tuple[str, Rotation]:
    """The family that was drawn from, and an orientation for each grain."""
    if settings.texture == "blend":
        return "blend", _blend(settings, grains, rng)
    recipe = _any_recipe(rng) if settings.texture == "mixed" else _given_recipe(settings)
    return recipe.family, _orientations(recipe, settings, grains, rng)


def _blend(settings: GeneratorSettings, grains: int, rng: np.random.Generator) -> Rotation:
    """Two or three textures about one axis, as drawing or growth leaves them."""
    axis = settings.fibre_axis or _any_axis(rng)
    parts = [
        _orientations(_any_recipe(rng, axis), settings, grains, rng).as_quat()
        for _ in range(rng.integers(2, 3, endpoint=True))
    ]
    part_of = rng.choice(len(parts), grains, p=rng.dirichlet([_BLEND_EVENNESS] * len(parts)))
    return Rotation.from_quat(np.array(parts)[part_of, np.arange(grains)])


def _given_recipe(settings: GeneratorSettings) -> _Recipe:
    return _Recipe(
        settings.texture,
        USUAL["spread_deg"],
        settings.fibre_direction or USUAL["fibre_direction"],
        settings.fibre_axis or USUAL["fibre_axis"],
        from_bunge(np.radians(settings.component_deg or USUAL["component_deg"])),
    )


def _any_recipe(rng: np.random.Generator, axis: ArrayLike | None = None) -> _Recipe:
    family = str(rng.choice(FAMILIES, p=_MIXED_SHARES))
    spread_deg = np.exp(rng.uniform(*np.log(_MIXED_SPREAD_DEG)))
    direction = rng.choice(_GROWTH_DIRECTIONS) if rng.random() < 0.6 else rng.normal(size=3)
    axis = _any_axis(rng) if axis is None else axis
    centre = fibre_texture(1, direction, axis, 0, rng)[0]
    return _Recipe(family, spread_deg, direction, axis, centre)


def _any_axis(rng: np.random.Generator) -> ArrayLike:
    return np.eye(3)[rng.choice(3, p=(0.6, 0.2, 0.2))] if rng.random() < 0.6 else rng.normal(size=3)


def _orientations(
    recipe: _Recipe, settings: GeneratorSettings, grains: int, rng: np.random.Generator
) -> Rotation:
    spread = np.radians(recipe.spread_deg if settings.spread_deg is None else settings.spread_deg)
    if recipe.family == "fibre":
        return fibre_texture(grains, recipe.direction, recipe.axis, spread, rng)
    if recipe.family == "component":
        return component_texture(grains, recipe.centre, spread, rng)
    return random_texture(grains, rng)


def random_texture(grains: int, rng: np.random.Generator) -> Rotation:
    """An orientation for each of so many grains, with all orientations equally likely."""
    return Rotation.from_quat(rng.normal(size=(grains, 4)))


def fibre_texture(
    grains: int, direction: ArrayLike, axis: ArrayLike, spread: float, rng: np.random.Generator
) -> Rotation:
    """An orientation for each of so many grains, with a random spin about the fibre.

    The crystal's `direction` [3] lies along the sample's `axis` [3], to a root-mean-square angle
    of `spread` radians.
    """
    along = np.asarray(axis) / np.linalg.norm(axis)
    aligned, _ = Rotation.align_vectors(along, np.asarray(direction) / np.linalg.norm(direction))
    spin = Rotation.from_rotvec(rng.uniform(0, 2 * np.pi, (grains, 1)) * along)
    tilt = np.cross(along, rng.normal(scale=spread / np.sqrt(2), size=(grains, 3)))
    return Rotation.from_rotvec(tilt) * spin * aligned


def component_texture(
    grains: int, centre: Rotation, spread: float, rng: np.random.Generator
) -> Rotation:
    """So many orientations, at a root-mean-square angle of `spread` radians from `centre`."""
    return Rotation.from_rotvec(rng.normal(scale=spread / np.sqrt(3), size=(grains, 3))) * centre
