"""Which of a campaign's structures train, validate and test.

A structure's *place* in the campaign's random order decides, before anything is known of it. So the
test part is a plain random sample, and no round trains on any of it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from polyhpc.errors import InputError
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.data.splits import PARTS, Split
from polyhpc.learn.data.twins import twin_groups

# The test part is large, because the bound on an error narrows faster than the error falls.
TEST_PERIOD, VALIDATION_PERIOD = 5, 10


def part_at(place: int) -> str:
    """Return the one of `PARTS` that the structure at this place, counted from 0, is in."""
    if place % TEST_PERIOD == 0:
        return "test"
    return "validation" if place % VALIDATION_PERIOD == 1 else "train"


def split_by_place(samples: Sequence[Sample], places: Mapping[str, int]) -> Split:
    """Divide `samples` by the `places` of their structures' ids.

    Twins follow the first of them, whose place becomes their `draw`.
    """
    parts: Split = {name: [] for name in PARTS}
    for twins in twin_groups(samples):
        place = min(places[sample.structure_id.partition("@")[0]] for sample in twins)
        parts[part_at(place)] += [replace(sample, draw=place) for sample in twins]
    if empty := [name for name, part in parts.items() if not part]:
        raise InputError(
            f"learn: the {empty[0]} part has no labels, since the structures so far have failed or "
            "are copies of each other; see `polyhpc status`, or raise learn.round."
        )
    return parts
