"""What the errors on held-out structures say: a bound on the true error, and its course."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import stats

from polyhpc.errors import InputError
from polyhpc.learn import runs
from polyhpc.learn.evaluation.scores import ENOUGH_STRUCTURES
from polyhpc.learn.rounds.parts import TEST_PERIOD

RISK = 0.1
# An error falls as a power of the number of structures. This is the exponent to expect, and its
# scatter between problems, until a campaign's own rounds show better.
USUAL_EXPONENT, EXPONENT_SCATTER = 0.25, 0.1
# An error has levelled off if doubling the structures gained less than this share of it.
LEAST_GAIN = 0.1
FARTHEST_FORECAST = 1000
# A forecast is of the size at which a test has this chance to pass, as in planning any trial.
POWER = 0.8


def upper_bound(errors: pd.Series, risk: float, sizes: ArrayLike | None = None) -> NDArray:
    """Return a value that the true mean of independent `errors` exceeds with probability `risk`.

    The margin is Student's, with Johnson's (1978) term for skewness. A sample that lacks the rare
    large errors looks both narrower and less skewed than the truth. So the margin is applied to the
    mean's logarithm, and the skewness is at least a log-normal distribution's.
    `sizes` gives the bounds to expect from samples that are like this one, but of those sizes.
    """
    count = np.asarray(len(errors) if sizes is None else sizes)
    variation = errors.std() / errors.mean()
    skewness = np.fmax(errors.skew(), 3 * variation + variation**3)
    t, root = stats.t.isf(risk, count - 1), np.sqrt(count)
    return errors.mean() * np.exp(variation / root * (t + skewness * (2 * t**2 + 1) / (6 * root)))


@dataclass(frozen=True)
class Gain:
    """The exponent with which the error fell between two rounds, and its standard error."""

    exponent: float
    scatter: float

    @property
    def is_level(self) -> bool:
        """Whether a doubling gains less than `LEAST_GAIN`, with 90% confidence."""
        return self.exponent + stats.norm.isf(RISK) * self.scatter < -np.log2(1 - LEAST_GAIN)


@dataclass(frozen=True)
class HeldOut:
    """One round's errors on the structures that it did not train on."""

    structures: int
    """The campaign's first so many were in the round."""
    errors: pd.DataFrame
    """Each target's mean absolute error, by `part` and `place`. Twins count as one structure."""
    ranges: pd.Series
    """For each target, the largest test label less the smallest."""
    training_core_s: float = 0.0

    @classmethod
    def of(cls, predictions: pd.DataFrame, structures: int, training_core_s: float) -> Self:
        """From a table like that of `evaluate.predictions`, for the parts of `split_by_place`."""
        rows = predictions[predictions["part"] != "train"]
        targets = runs.targets_in(rows)
        errors = {name: (rows[runs.column(name, "predicted")] - rows[name]) for name in targets}
        keys = [rows["part"], rows["draw"].astype(int).rename("place")]
        tested = rows.loc[rows["part"] == "test", targets]
        if not (ranges := tested.max() - tested.min()).all():
            raise InputError(
                f"learn.target: {ranges.idxmin()} is the same in every test label, so its error "
                "has no scale; leave it out."
            )
        means = pd.DataFrame(errors).abs().groupby(keys).mean()
        return cls(structures, means, ranges, training_core_s)

    def write(self, path: Path) -> None:
        """Write a JSON file, whole or not at all."""
        sizes = {"structures": self.structures, "training_core_s": self.training_core_s}
        runs.write_table(path, self.errors.reset_index(), ranges=self.ranges.to_dict(), **sizes)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read what `write` wrote."""
        with runs.reading(path):
            saved = runs.read_json(path)
            errors = pd.DataFrame(saved["columns"]).set_index(["part", "place"]).astype(float)
            ranges = pd.Series(saved["ranges"])
            return cls(saved["structures"], errors, ranges, saved["training_core_s"])

    @property
    def tested(self) -> int:
        """The number of test structures."""
        return len(self.errors.loc["test"])

    @property
    def error(self) -> float:
        """The worst target's mean error in the test part, as a share of its range."""
        return float(self._shares("test").mean().max())

    def bound(self, risk: float, part: str = "test") -> float | None:
        """Return the `upper_bound` of the worst target, or None if too few structures are tested.

        For the validation part, it is the bound to expect of the test part.
        """
        if self.tested < ENOUGH_STRUCTURES:
            return None
        each = (errors.dropna() for _, errors in self._shares(part).items())
        return float(np.max([upper_bound(errors, risk, self.tested) for errors in each]))

    def gain_since(self, earlier: "HeldOut") -> Gain | None:
        """Compare the worst target with an `earlier` round, on structures held out of both."""
        pairs = pd.concat([one.errors[self._worst] for one in (earlier, self)], axis=1).dropna()
        if len(pairs) < ENOUGH_STRUCTURES:
            return None
        (before, now), relative = pairs.mean(), pairs / pairs.mean()
        growth = np.log(self.structures / earlier.structures)
        scatter = stats.sem(relative.iloc[:, 0] - relative.iloc[:, 1])
        return Gain(np.log(before / now) / growth, scatter / growth)

    def size_for(self, until_error: float, risk: float, gain: Gain | None) -> int | None:
        """Return the structures with which `bound` should reach `until_error`; None if remote.

        The exponent is that of `gain` and the usual one, each weighted by its precision.
        """
        exponent = USUAL_EXPONENT
        if gain:
            weight = EXPONENT_SCATTER**2 / (EXPONENT_SCATTER**2 + gain.scatter**2)
            exponent += weight * (gain.exponent - exponent)
        growth = np.geomspace(1, FARTHEST_FORECAST, 300)
        sizes = np.ceil(self.structures * growth)
        tested, errors = np.ceil(sizes / TEST_PERIOD), (self.errors / self.ranges)[self._worst]
        # Both parts must pass, and the unluckier one keeps its structures as it grows.
        luck = 1 + (errors.groupby("part").mean().max() / errors.mean() - 1) / growth
        room = 1 + stats.norm.ppf(POWER) * errors.std() / errors.mean() / np.sqrt(tested)
        bounds = upper_bound(errors.dropna(), risk, tested) * luck * room * growth**-exponent
        enough = sizes[(bounds <= until_error) & (tested >= ENOUGH_STRUCTURES)]
        return int(enough[0]) if len(enough) else None

    @property
    def _worst(self) -> str:
        return str((self.errors.mean() / self.ranges).idxmax())

    def _shares(self, part: str) -> pd.DataFrame:
        return self.errors.loc[[part]] / self.ranges
