"""How structures are generated and read: one model each for flags, campaigns and the API."""

import math
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from polyhpc.limits import MAX_CELL_NM, MAX_GRAINS, MIN_CELL_NM, check_grid
from polyhpc.settings import Settings, listed

Count = Annotated[int, Field(ge=1)]
CellEdge = Annotated[float, Field(ge=MIN_CELL_NM, le=MAX_CELL_NM)]
Vector = tuple[float, float, float]

_TEXTURES_THAT_USE = {
    "fibre_direction": ("fibre",),
    "fibre_axis": ("fibre",),
    "component_deg": ("component",),
    "spread_deg": ("fibre", "component", "mixed"),
}


class GeneratorSettings(Settings):
    """Under `mixed`, whatever is left unset is drawn anew for each structure."""

    grid: tuple[Count, Count, Count] = Field(
        (64, 64, 64), description="Voxels along x,y,z, or one number for a cube."
    )
    grains: tuple[Count, Count] = Field(
        (12, 297), description="How many grains: one number, or a range to draw from evenly."
    )
    cell_nm: tuple[CellEdge, ...] = Field(
        (2.0, 2.0, 2.0), description="Voxel edges x,y,z, or one number for a cube."
    )
    texture: Literal["random", "fibre", "component", "mixed"] = Field(
        "random", description="The family of orientations; `mixed` draws one of the other three."
    )
    spread_deg: float | None = Field(
        None,
        ge=0,
        le=90,
        description="Root-mean-square angle from the ideal fibre or component. By default 10.",
    )
    fibre_direction: Vector | None = Field(
        None, description="The crystal direction that lies along the fibre. By default 1,1,2."
    )
    fibre_axis: Vector | None = Field(
        None, description="The fibre's axis in the sample: x, y, z or a vector. By default x."
    )
    component_deg: Vector | None = Field(
        None, description="Bunge angles of the component, in degrees. By default 0,0,0 (cube)."
    )
    size_spread: float | None = Field(
        None,
        ge=0,
        le=0.6,
        description="Standard deviation of the logarithm of grain diameter. By default 0.25.",
    )
    elongation: float | None = Field(
        None,
        ge=0.1,
        le=10,
        description="A grain's length over its width; under 1 gives plates. By default 1.",
    )
    elongation_axis: Literal["x", "y", "z"] | None = Field(
        None, description="The axis of that length. By default x."
    )

    @field_validator("texture", mode="before")
    @classmethod
    def _either_spelling(cls, word: Any) -> Any:
        return "fibre" if str(word).casefold() == "fiber" else word

    @field_validator("grid", "cell_nm", mode="before")
    @classmethod
    def _one_or_three(cls, given: Any) -> Any:
        numbers = listed(given)
        if len(numbers) not in (1, 3):
            raise ValueError("give one number or three (x,y,z), with a decimal point, not a comma")
        return numbers * (3 // len(numbers))

    @field_validator("grains", mode="before")
    @classmethod
    def _one_or_two(cls, given: Any) -> Any:
        numbers = listed(given)
        if len(numbers) not in (1, 2):
            raise ValueError("give one number, or two for a range such as 12,297")
        return numbers * (2 // len(numbers))

    @field_validator("fibre_direction", "fibre_axis", "component_deg", mode="before")
    @classmethod
    def _as_vector(cls, given: Any) -> Any:
        if given is None:
            return None
        axes = {"x": [1, 0, 0], "y": [0, 1, 0], "z": [0, 0, 1]}
        numbers = axes.get(str(given).strip().casefold(), listed(given))
        if len(numbers) != 3:
            raise ValueError("give three numbers, such as 1,1,2")
        return numbers

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        check_grid(self.grid, "grid")
        fewest, most = self.grains
        if fewest > most:
            raise ValueError(f"grains: the range {fewest},{most} must run from low to high")
        if most > MAX_GRAINS:
            raise ValueError(f"grains: {most:,} is past the limit of {MAX_GRAINS:,}")
        if most > math.prod(self.grid):
            raise ValueError(
                f"grains: {most} cannot fit in {math.prod(self.grid)} voxels; "
                "ask for fewer, or a larger grid"
            )
        for key, textures in _TEXTURES_THAT_USE.items():
            if getattr(self, key) is not None and self.texture not in textures:
                raise ValueError(
                    f"{key} has no effect on texture {self.texture}; set texture to {textures[0]}"
                )
        if (0, 0, 0) in (self.fibre_direction, self.fibre_axis):
            raise ValueError("a fibre's direction and axis cannot be 0,0,0")
        return self


class ReadOptions(Settings):
    """What a structure file does not say, or says in a way that the solver cannot take."""

    phase: str | None = Field(
        None,
        coerce_numbers_to_str=True,
        description="Solve this phase (a number or name) as the cubic material and treat the rest "
        "as unassigned, or `all` to solve every grain as the cubic material.",
    )
    fill_unassigned: bool = Field(
        False,
        description="Give each unassigned voxel to the nearest grain. At most half of the voxels "
        "may be filled.",
    )
    degrees: bool = Field(False, description="The file's Euler angles are in degrees.")
    damask_material: Path | None = Field(
        None, description="The material YAML of a .vti file. By default, the one beside it."
    )
    tesr_convention: Literal["active", "passive"] | None = Field(
        None,
        description="Read a .tesr file's orientations so, in the words of Neper 4.10 and later, "
        "whatever the file says.",
    )
