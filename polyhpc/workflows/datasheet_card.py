"""A card's data sheet, which needs no solver."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from polyhpc.cards.card import BUILT_IN, Card, read_card
from polyhpc.cards.sheet import major_loops, sheet_rows
from polyhpc.core.case import VoxelSize
from polyhpc.core.datasheet import Datasheet, conditions_and_about
from polyhpc.core.load import direction_text, unit_axis
from polyhpc.core.material import Materials
from polyhpc.errors import InputError
from polyhpc.structure.read_options import ReadOptions
from polyhpc.support.settings import parse_together, plain_key
from polyhpc.workflows.datasheet_points import card_points
from polyhpc.workflows.datasheet_settings import CardUse, DatasheetSettings


def is_card(source: object) -> bool:
    """Whether this is a card, or a name that is meant for one and not for a structure."""
    if not isinstance(source, str | Path):
        return isinstance(source, Card)
    return Path(source).suffix.casefold() == ".json" or str(source).casefold() in BUILT_IN


def read_sheet(source: Any, keys: Mapping[str, Any]) -> Datasheet:
    """The sheet of a card or of its file, for the keys of `DatasheetSettings` and `CardUse`."""
    card = read_card(source)
    fixed = {
        plain_key(k) for model in (Materials, VoxelSize, ReadOptions) for k in model.model_fields
    }
    if refused := [key for key in keys if plain_key(key) in fixed]:
        raise InputError(
            f"{refused[0]}: is for a structure, and a card's was solved already; leave it out, or "
            "give it to `polyhpc card`."
        )
    settings, use = parse_together(keys, DatasheetSettings, CardUse)
    require_along(settings, card.origin.direction, "this card holds only its own direction")
    return card_sheet(card.like(read_card(use.like)) if use.like else card, settings, use)


def require_along(settings: DatasheetSettings, direction: Sequence[float], cause: str) -> None:
    """Refuse a field or a preload that the user asked for along another axis."""
    for key in sorted({"field_direction", "stress_direction"} & settings.model_fields_set):
        # A direction that was typed from its printed digits is the same one.
        if not math.isclose(abs(np.dot(getattr(settings, key), direction)), 1, abs_tol=1e-6):
            raise InputError(
                f"{key}: {cause}, {direction_text(direction)}, with the field and the preload both "
                "along it; leave this out, or use the structure's own sheet with no --like."
            )


def card_sheet(card: Card, settings: DatasheetSettings, use: CardUse) -> Datasheet:
    """With the card's calibration, and in the mounting of `use`."""
    preloads_mpa, fields = card_points(card, settings, use)
    table, origin = sheet_rows(card, fields, preloads_mpa, use), card.origin
    boundary = "spring" if use.spring_gpa else "free"
    directions = origin.direction, unit_axis(origin.direction)
    conditions, about = conditions_and_about(
        origin.structure, origin.grains, origin.grid, origin.material, boundary, directions
    )
    inside = (
        table.get("internal_field_kA_m", fields),
        np.round([*preloads_mpa, *table.get("internal_stress_mpa", [])], 6),
    )
    peak_kA_m = max(map(abs, fields))
    has_loops = card.numbers.pinning_kA_m and peak_kA_m
    return Datasheet(
        table.assign(converged=True, **conditions, **use.loads),
        about | {key: f"{value:g}" for key, value in use.loads.items()},
        origin.constants,
        card.cautions(*inside),
        _calibration(card),
        major_loops(card, peak_kA_m, preloads_mpa, use) if has_loops else None,
    )


def _calibration(card: Card) -> str | None:
    if not card.calibration:
        return None
    credit = card.calibration.credit
    return (
        f"It was {card.about()['calibration']} (root mean square, over the largest value). The "
        f"measurements reach {card.calibration.range_text}. That error is on the fitted curves, so "
        "it is no blind test, and slopes may be further off."
    ) + (f" Credit: {credit}" if credit else "")
