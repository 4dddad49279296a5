"""Deciding after a round whether a campaign goes on.

A test part that is consulted after every round would sooner or later pass by luck. So it is only
*consulted* when the validation part passes the same test, or the campaign ends, and the n-th
consultation risks 10% / 2ⁿ. These risks add up to less than 10%, so all the bounds of a campaign
hold together with 90% confidence, however often its target is changed.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from polyhpc.learn.rounds.held_out import RISK, Gain, HeldOut
from polyhpc.learn.rounds.record import Outcome, Record, Round

# Each consultation widens the next bound. More test structures must first make up for that.
GROWTH_BETWEEN_CONSULTATIONS = 1.3


def judged(record: Record, held_out: Callable[[int], HeldOut], step: int, is_new: bool) -> Record:
    """Return `record` with its outcome, and with the last round's bound and forecast.

    Args:
        record: It has at least one round.
        held_out: Gives the errors of a round, by its index in `record.rounds`.
        step: The structures between two rounds.
        is_new: False if the round is judged again, for a new goal. A level error then goes on.
    """
    (*earlier, last), target = record.rounds, record.until_error
    now = held_out(len(earlier))
    risk, due = _next_consultation(earlier)
    # One poor training may look like a plateau, so it takes two in a row.
    gains = [_gain(record, index, held_out) for index in range(len(record.rounds))[-2:]]
    is_level = is_new and last.error > target and all(gain and gain.is_level for gain in gains)
    is_spent = last.structures >= record.most_structures

    expected = now.bound(risk, "validation")
    is_promising = expected is not None and expected <= target
    if is_level or is_spent or (is_promising and (last.structures >= due or not is_new)):
        last = replace(last, bound=now.bound(risk))
    outcome: Outcome | None = "levelled" if is_level else "spent" if is_spent else None
    needed, (risk, due) = None, _next_consultation([*earlier, last])
    if last.bound is not None and last.bound <= target:
        outcome, needed = "reached", 0
    elif not is_level and (size := now.size_for(target, risk, gains[-1])):
        rounds = max(math.ceil((max(size, due) - last.structures) / step), 1)
        needed = round(rounds * step * last.cases / last.structures)
    last = replace(last, cases_needed=needed, is_level=last.is_level or is_level)
    return replace(record, rounds=(*earlier, last), outcome=outcome)


def _next_consultation(rounds: Sequence[Round]) -> tuple[float, float]:
    """Its risk, and the fewest structures at which it is due."""
    sizes = [one.structures for one in rounds if one.bound is not None]
    return RISK / 2 ** (1 + len(sizes)), GROWTH_BETWEEN_CONSULTATIONS * max(sizes, default=0)


def _gain(record: Record, index: int, held_out: Callable[[int], HeldOut]) -> Gain | None:
    """Of a round, over the last one that had at most half its structures.

    A user who goes on past a level error gets a whole doubling from there.
    """
    sizes = [one.structures for one in record.rounds]
    least = max((one.structures for one in record.rounds[:-1] if one.is_level), default=0)
    halves = [before for before in range(index) if least <= sizes[before] <= sizes[index] / 2]
    return held_out(index).gain_since(held_out(halves[-1])) if halves else None
