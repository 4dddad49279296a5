"""Dealing a campaign's structures to their places, a round at a time."""

from collections import deque
from collections.abc import Collection, Sequence
from itertools import islice

from polyhpc.learn.data.samples import Sample
from polyhpc.learn.prediction.measures import measure
from polyhpc.learn.rounds.choosing import CANDIDATES_EACH, Measures, farthest
from polyhpc.learn.rounds.parts import part_at
from polyhpc.workflows.campaign.cases import PlannedCase


class Order:
    """A place that tests or validates takes the structure that stands there in `keys`, unseen.

    The other places share the other structures: first those that are solved, and then the chosen.

    Args:
        keys: Of all the structures, in a random order.
        dealt: Those that an earlier launch has dealt, by place.
        solved: Those that the store has.
        chooses: False takes them as they come.
    """

    def __init__(
        self, keys: Sequence[str], dealt: Sequence[str], solved: Collection[str], chooses: bool
    ) -> None:
        self._keys, self._chooses = keys, chooses
        self.dealt = list(dealt)
        self.measures: dict[str, Measures] = {}
        """By key. The caller adds those that are `unmeasured`."""
        taken = set(dealt)
        free = [k for place, k in enumerate(keys) if part_at(place) == "train" and k not in taken]
        self._solved = deque(key for key in free if key in solved)
        self._unsolved = deque(key for key in free if key not in solved)

    def unmeasured(self, size: int) -> list[str]:
        """Return the structures that must be measured before `deal(size)`."""
        held, candidates, _ = self._choice(size)
        return [key for key in (*held, *candidates) if key not in self.measures]

    def deal(self, size: int) -> None:
        """Fill the places up to `size`."""
        held, candidates, count = self._choice(size)
        of_held, of_candidates = ([self.measures[k] for k in keys] for keys in (held, candidates))
        chosen = farthest(of_held, of_candidates, count) if candidates else list(range(count))
        drawn = [self._unsolved.popleft() for _ in candidates or chosen]
        # Those passed over wait for their turn again, since a campaign may need them all.
        self._unsolved += (drawn[index] for index in sorted({*range(len(drawn))} - {*chosen}))
        new = (drawn[index] for index in chosen)
        for place in range(len(self.dealt), size):
            if part_at(place) != "train":
                self.dealt.append(self._keys[place])
            else:
                self.dealt.append(self._solved.popleft() if self._solved else next(new))

    def _choice(self, size: int) -> tuple[list[str], list[str], int]:
        """The training structures in hand, the candidates, and how many unsolved ones to take."""
        places = range(len(self.dealt), size)
        count = max(sum(part_at(place) == "train" for place in places) - len(self._solved), 0)
        if not (self._chooses and self.dealt and 0 < count < len(self._unsolved)):
            return [], [], count
        held = [key for place, key in enumerate(self.dealt) if part_at(place) == "train"]
        return [*held, *self._solved], list(islice(self._unsolved, CANDIDATES_EACH * count)), count


def measured(cases: Sequence[PlannedCase]) -> list[Measures]:
    """Generate and measure each case's structure. This is a task for a worker."""
    rows: list[Measures] = []
    for source, outline in ((case.source, case.outline) for case in cases):
        sample = Sample.unlabelled(source.load(), [0], outline.cell_nm)
        load, has_length_scale = outline.conditions.load, outline.conditions.method.has_length_scale
        phases = [phase.number for phase in source.grid.phases]
        rows.append(
            measure(sample, load.field_direction, has_length_scale, phases, load.stress_direction)
        )
    return rows
