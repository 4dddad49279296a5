"""Trying a structure for a design: by the model, and then by the solver or on a card."""

import functools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.constants import mu_0

from polyhpc.cards.card import Card, MaterialLaw, read_card
from polyhpc.cards.settings import CardSettings
from polyhpc.cards.sheet import cycles, sheet_rows
from polyhpc.cards.spacing import Array, significant
from polyhpc.cards.table import ResponseTable
from polyhpc.core.case import Conditions, VoxelSize
from polyhpc.core.load import X_AXIS
from polyhpc.core.quantities import SLOPES
from polyhpc.errors import InputError
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.prediction.predict import conditions_for
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.learn.scope import FLUX_DENSITY, POLARISATION, PRELOAD, PRELOAD_AXIS, STRAIN, STROKE
from polyhpc.structure.microstructure import Microstructure
from polyhpc.workflows.card import card
from polyhpc.workflows.design_goal import Goal, Row, Score
from polyhpc.workflows.design_settings import RANGE_COUNT, DesignSettings
from polyhpc.workflows.slopes import simulated

_OF_A_CARD = STROKE, "strain", POLARISATION, FLUX_DENSITY, *SLOPES, "cycle_stroke", "loss_J_m3"
# A draft of a card has this many voxels along a side, and halves its table's steps so often.
DRAFT_GRID, DRAFT_HALVINGS = 10, 2
_MOST_POINTS, _MOST_SOLVES = 20_000, 6


class Question:
    """The goal, the working points that are allowed, and the model's estimates there."""

    def __init__(self, predictor: Predictor, settings: DesignSettings) -> None:
        self.predictor, self.settings, scope = predictor, settings, predictor.model.scope
        if settings.needs_cards and not (predictor.slopes and STROKE in predictor.quantities):
            raise InputError(
                "--like, --amplitude and a mounting need a model of the stroke and polarisation "
                "at several preloads along x, such as terfenol-d-bulk."
            )
        names = _OF_A_CARD if settings.needs_cards else predictor.quantities
        self.goal = Goal(settings, names, predictor.withheld)
        self.cautions: list[str] = []
        self.fields_kA_m, rows = _working_points(predictor, settings, self.cautions)
        self._inputs = dict(zip(scope.inputs, rows[0], strict=True))
        own_mpa = scope.physics.load.stress_mpa
        self.preloads_mpa = [own_mpa]
        if PRELOAD in scope.inputs:
            self.preloads_mpa = rows[:, scope.inputs.index(PRELOAD)].tolist()
        constants = self.conditions(own_mpa).describe()["material"]
        self.calibration = (
            read_card(settings.like).calibration_for(constants) if settings.like else None
        )

    def conditions(self, preload_mpa: float) -> Conditions:
        """The model's own, at this preload."""
        return self.predictor.model.scope.at([*self._inputs.values()], stress_mpa=preload_mpa)

    def estimates(
        self, sample: Sample, fields_kA_m: Sequence[float], preloads_mpa: Sequence[float]
    ) -> pd.DataFrame:
        """The model's row for each preload and field, with its flags in `outside`."""
        if not self.settings.needs_cards:
            return self._predicted(sample, fields_kA_m, preloads_mpa)
        table, flags = self._rough_table(sample)
        rows = self.card_rows(MaterialLaw(table, self.calibration), fields_kA_m, preloads_mpa)
        return rows.assign(outside=[flags] * len(rows))

    def card_rows(
        self, of: MaterialLaw, fields_kA_m: Sequence[float], preloads_mpa: Sequence[float]
    ) -> pd.DataFrame:
        """The card's data sheet. With an amplitude, the stroke and the loss are the swing's."""
        rows = sheet_rows(of, fields_kA_m, preloads_mpa, self.settings)
        if amplitude := self.settings.amplitude:
            ends = np.add.outer([-amplitude, amplitude], fields_kA_m)
            each = [cycles(of, ends[0], ends[1], one, self.settings) for one in preloads_mpa]
            stroke, loss_J_m3 = np.hstack(each)
            rows = rows.assign(stroke=stroke, cycle_stroke=stroke, loss_J_m3=loss_J_m3)
        return rows

    def trial(self, structure: Microstructure, is_draft: bool) -> "Trial":
        """The structure as the solver gives it. Only a card has a draft."""
        if self.settings.needs_cards:
            return CardTrial(self, structure, is_draft)
        return Trial(self, structure)

    def _predicted(
        self, sample: Sample, fields_kA_m: Sequence[float], preloads_mpa: Sequence[float]
    ) -> pd.DataFrame:
        inputs = [self._inputs | {PRELOAD: one} for one in preloads_mpa]
        at = sample.at(fields_kA_m, [[one[key] for key in self._inputs] for one in inputs])
        rows = self.predictor.predict([at])
        return rows.assign(stress_mpa=np.repeat(preloads_mpa, len(fields_kA_m)))

    def _rough_table(self, sample: Sample) -> tuple[ResponseTable, list[str]]:
        """A card's table from the model's curves, and the flags if they are on every point."""
        trained = self.predictor.trained_range
        fields = trained.fields_kA_m[-1] * np.linspace(0, 1, 17) ** 2
        low, high = trained.inputs[PRELOAD][0], trained.inputs[PRELOAD][-1]
        known = np.linspace(low, high, 13)
        # A table has tension as well as compression. Past the trained preloads it stays level.
        stresses = np.unique([*known, -max(-low, high), max(-low, high)])
        preloads = stresses.clip(low, high)
        rows = self._predicted(sample, fields.tolist(), preloads.tolist())
        polarisation, strain = rows[[POLARISATION, STRAIN]].T.values.reshape(2, -1, len(fields))
        # At the highest field the domains hardly turn.
        youngs_gpa = 1e-3 * (high - low) / (strain[-1, -1] - strain[0, -1])
        magnetostriction = strain - preloads[:, None] / (1e3 * youngs_gpa)
        slopes = (
            np.gradient(polarisation, 1e3 * mu_0 * fields, axis=1),
            1e6 * np.gradient(magnetostriction, fields, axis=1),
            1e3 * np.gradient(magnetostriction, stresses, axis=0),
        )
        values = np.transpose([polarisation, magnetostriction, *slopes], (0, 2, 1))
        table = ResponseTable(fields, stresses, values, youngs_gpa, fields[2], stresses[-1])
        return table, min(rows["outside"], key=len)


class Trial:
    """A structure, solved at single working points."""

    card: Card | None = None
    is_draft = False

    def __init__(self, question: Question, structure: Microstructure) -> None:
        self.question, self.structure = question, structure
        self.sample = Sample.unlabelled(structure, [0])

    def at(self, field_kA_m: float, preload_mpa: float) -> Row | None:
        """The row there, or None if the solver does not converge."""
        question = self.question
        physics = question.conditions(preload_mpa)
        scope = replace(question.predictor.model.scope, physics=physics, inputs=())
        solved = simulated(self.structure, scope, [field_kA_m], question.goal.needs)
        return solved | {"field_kA_m": field_kA_m, PRELOAD: preload_mpa} if solved else None

    @functools.cached_property
    def best(self) -> Score | None:
        """The best point solved. The model proposes each, knowing its errors at those before."""
        question, goal = self.question, self.question.goal
        guide = question.estimates(self.sample, question.fields_kA_m, question.preloads_mpa)
        if (is_inside := ~guide["outside"].map(bool)).any():
            guide = guide[is_inside]
        limited, shortfalls = list({limit.name for limit in goal.limits}), None
        solved: dict[tuple[float, float], Row] = {}
        while len(solved) < _MOST_SOLVES and (proposed := goal.best(guide, shortfalls)):
            point = proposed.row["field_kA_m"], proposed.row[PRELOAD]
            if point in solved or not (row := self.at(*point)):
                break
            solved[point] = row
            errors = [row[name] - proposed.row[name] for name in limited]
            corrected = goal.shortfalls(guide[limited] + errors)
            shortfalls = corrected if shortfalls is None else np.maximum(shortfalls, corrected)
        return goal.best(pd.DataFrame(solved.values())) if solved else None


class CardTrial(Trial):
    """A structure on the card that `polyhpc card` makes of it, or on a quick draft of that."""

    card: Card

    def __init__(self, question: Question, structure: Microstructure, is_draft: bool) -> None:
        super().__init__(question, structure)
        self.is_draft, solved = is_draft, card
        if is_draft:
            structure = structure.coarsened(max(max(structure.shape) / DRAFT_GRID, 1))
            solved = functools.partial(card, halvings=DRAFT_HALVINGS)
        materials = question.conditions(0).materials
        self.card = solved(
            structure, CardSettings(like=question.settings.like), materials, VoxelSize()
        )

    def at(self, field_kA_m: float, preload_mpa: float) -> Row:
        return self.question.card_rows(self.card, [field_kA_m], [preload_mpa]).iloc[0].to_dict()

    @functools.cached_property
    def best(self) -> Score | None:
        """Among all the working points."""
        question = self.question
        rows = question.card_rows(self.card, question.fields_kA_m, question.preloads_mpa)
        return question.goal.best(rows)


def _working_points(
    predictor: Predictor, settings: DesignSettings, cautions: list[str]
) -> tuple[list[float], Array]:
    """The fields, and the rows of the model's other inputs, that are allowed and trained on."""
    trained = predictor.trained_range
    asked = settings.fields_kA_m if predictor.model.physics.method.is_magnetic else None
    fields = _within("fields_kA_m", asked, trained.fields_kA_m, cautions)
    if PRELOAD in trained.inputs:
        preloads = _within(PRELOAD, settings.stress_mpa, trained.inputs[PRELOAD], cautions)
        usual = X_AXIS if settings.stress_mpa else trained.stress_direction
        axis = settings.stress_direction or usual
        settings = settings.model_copy(update={PRELOAD: preloads, PRELOAD_AXIS: axis})
    conditions = conditions_for(predictor, settings)
    if (count := len(fields) * len(conditions)) > _MOST_POINTS:
        raise InputError(
            f"{count:,} working points is past the limit of {_MOST_POINTS:,}; list fewer fields "
            "or preloads."
        )
    return fields, conditions


def _within(
    key: str, asked: Sequence[float] | None, trained: Sequence[float], cautions: list[str]
) -> list[float]:
    low, high = trained[0], trained[-1]
    if asked is None:
        # Evenly by rank, so closest where the campaign found it worth while.
        values = np.quantile(trained, np.linspace(0, 1, RANGE_COUNT))
        return np.unique(significant(values, 3).clip(low, high)).tolist()
    inside = sorted(value for value in asked if low <= value <= high)
    if not inside:
        raise InputError(f"{key}: the model was trained on {low:g} to {high:g}; stay within that.")
    if len(inside) < len(asked):
        cautions.append(f"{key}: only the trained range of {low:g} to {high:g} was searched.")
    return inside
