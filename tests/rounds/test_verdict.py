"""The statistics of a campaign's rounds, on errors whose true mean is known."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from polyhpc.learn.rounds.held_out import HeldOut, upper_bound
from polyhpc.learn.rounds.parts import part_at
from polyhpc.learn.rounds.record import Record, Round
from polyhpc.learn.rounds.verdict import judged

STEP = 100


def skewed(rng, sigma, count):
    """With a mean of one."""
    return rng.lognormal(-(sigma**2) / 2, sigma, count)


def rounds_of(true_error, seed, most):
    """Each round's errors. A structure is hard or easy throughout, and has luck in each round."""
    rng = np.random.default_rng(seed)
    hardness = skewed(rng, 0.55, most)
    for size in range(STEP, most + 1, STEP):
        held = [(part_at(place), place) for place in range(size) if part_at(place) != "train"]
        index = pd.MultiIndex.from_tuples(held, names=["part", "place"])
        errors = true_error(size) * hardness[[p for _, p in held]] * skewed(rng, 0.4, len(held))
        yield HeldOut(size, pd.DataFrame({"stroke": errors}, index), pd.Series({"stroke": 1.0}))


def records(found, record):
    """The record after each further round, up to the one that ends the campaign."""
    for one in found[len(record.rounds) :]:
        latest = Round(one.structures, 2 * one.structures, one.tested, one.error, 1.0)
        record = replace(record, rounds=(*record.rounds, latest))
        yield (record := judged(record, found.__getitem__, STEP, is_new=True))
        if record.outcome:
            return


def campaign(true_error, until_error, seed, most):
    return list(records(list(rounds_of(true_error, seed, most)), Record("run", until_error, most)))


@pytest.mark.parametrize("count", [20, 200])
def test_a_bound_holds_for_skewed_errors_and_is_no_wider_than_it_must_be(count):
    rng = np.random.default_rng(count)
    bounds = np.array([upper_bound(pd.Series(skewed(rng, 0.7, count)), 0.05) for _ in range(1500)])
    assert (bounds < 1).mean() == pytest.approx(0.05, abs=0.017)  # three standard errors


def test_repeated_looks_do_not_flatter_a_model_that_stays_just_above_the_target():
    claims, naive = [], []
    for seed in range(50):
        found = list(rounds_of(lambda _: 0.0101, seed, 500))
        claims.append([*records(found, Record("run", 0.01, 500))][-1].outcome == "reached")
        naive.append(any(one.bound(0.1) <= 0.01 for one in found))
    assert np.mean(claims) <= 0.1 < np.mean(naive)


@pytest.mark.parametrize("exponent", [0.25, 0.5])
def test_a_falling_error_reaches_its_target_about_when_that_was_forecast(exponent):
    ratios = []
    for seed in range(5):
        course = campaign(lambda size: 0.01 * (size / 500) ** -exponent, 0.01, seed, 3000)
        end, half_way = course[-1].rounds[-1], course[(len(course) - 1) // 2].rounds[-1]
        assert course[-1].outcome == "reached" and end.error < end.bound <= 0.01
        ratios.append(half_way.cases_needed / (end.cases - half_way.cases))
        assert half_way.core_hours_needed == half_way.cases_needed / 3600
    assert 0.5 <= np.median(ratios) <= 2


def test_a_level_error_stops_the_campaign_and_a_larger_count_gets_another_doubling():
    found = list(rounds_of(lambda size: 0.02, 0, 4000))
    *_, level = records(found, Record("run", 0.01, 3000))
    assert level.outcome == "levelled" and "levelled off" in level.in_words()
    assert level.rounds[-1].cases_needed is None

    raised = judged(replace(level, most_structures=4000), found.__getitem__, STEP, is_new=False)
    *_, again = records(found, raised)
    assert raised.outcome is None and again.outcome == "levelled"
    assert again.rounds[-1].structures >= 2 * level.rounds[-1].structures


def test_each_consultation_makes_the_next_bound_wider():
    found = list(rounds_of(lambda size: 0.01, 0, 200))
    [first] = records(found, Record("run", 0.05, 200))
    lowered = judged(replace(first, until_error=0.001), found.__getitem__, STEP, is_new=False)
    [second] = records(found, lowered)
    assert (first.outcome, lowered.outcome, second.outcome) == ("reached", None, "spent")
    assert [one.bound for one in second.rounds] == [found[0].bound(0.05), found[1].bound(0.025)]


def test_a_lucky_validation_part_does_not_use_up_the_confidence():
    found = list(rounds_of(lambda size: 0.01 * (size / 1000) ** -0.5, 0, 1000))
    for one in found:
        one.errors.loc["validation"] = one.errors.loc["validation"].to_numpy() / 10
    *_, last = records(found, Record("run", 0.008, 1000))
    consulted = [one.structures for one in last.rounds if one.bound]
    assert consulted == [100, 200, 300, 400, 600, 800, 1000]


def test_too_few_test_structures_support_no_claim():
    [whole] = rounds_of(lambda size: 0.001, 0, 100)
    few = replace(whole, structures=60, errors=whole.errors.query("place < 60"))
    [record] = records([few], Record("run", 0.1, 60))
    assert (record.outcome, record.rounds[0].bound) == ("spent", None)
    assert "too few" in record.in_words()


def test_the_worst_target_decides():
    [one] = rounds_of(lambda size: 0.01, 0, 100)
    errors = one.errors.assign(polarisation_T=one.errors["stroke"])
    both = HeldOut(100, errors, pd.Series({"stroke": 1.0, "polarisation_T": 0.25}))
    assert (both.error, both.bound(0.05)) == pytest.approx((4 * one.error, 4 * one.bound(0.05)))
