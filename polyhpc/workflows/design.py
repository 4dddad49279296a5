"""Finding the best texture and working point with a model, and checking them with the solver."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from polyhpc.cards.card import Card
from polyhpc.errors import InputError, PolyhpcError
from polyhpc.learn import runs
from polyhpc.learn.prediction.predict import predict
from polyhpc.learn.prediction.predictor import Predictor
from polyhpc.structure.formats import read_structure
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.read_options import ReadOptions
from polyhpc.support.progress import Progress
from polyhpc.workflows.design_goal import Row, Score
from polyhpc.workflows.design_search import Texture, TextureSearch
from polyhpc.workflows.design_settings import DesignSettings
from polyhpc.workflows.design_trials import Question, Trial
from polyhpc.workflows.side_by_side import keeping_processes

# A draft that is further than this share from its whole card says nothing about the other drafts.
_DRAFT_ERROR = 0.05
# A draft that misses the limits by more is not worth a whole card.
_HOPELESS = 0.1


@dataclass(frozen=True)
class Design:
    """docs/design.md lists the keys."""

    structure: Microstructure
    """The winner."""
    candidates: pd.DataFrame
    """A row for each that the solver checked, the best first."""
    sensitivity: list[Row]
    """A row for the winner's bias, preload and spread, each 10% smaller and larger."""
    compared: Row | None
    """The row of the user's structure."""
    card: Card | None
    """The winner's, if the candidates were ranked by cards."""
    cautions: list[str]
    quantities: list[str]
    """The keys of each row that hold the solver's values at its working point."""

    @property
    def best(self) -> Row:
        """The winner's row."""
        return self.candidates.to_dict("records")[0]


@keeping_processes()
def design(run: str | Path, settings: DesignSettings) -> Design:
    """Search with the model of `run`, and rank its best candidates by the solver.

    Progress goes to standard error. Limits that nothing meets raise `InputError`.
    """
    predictor = Predictor.load(run)
    if source := predictor.physics.get("source"):
        raise InputError(
            f"{run}: learned from {source} labels, which the solver cannot check; give a model "
            "that was trained on a campaign."
        )
    if predictor.model.scope.phases:
        raise InputError(f"{run}: is a model of several phases, and design varies only a texture.")
    question = Question(predictor, settings)
    rival = _rival(question) if settings.compare is not None else None
    search = TextureSearch(question)
    drafts = _drafts(question, search)
    (texture, winner, _), *_ = ranked = _ranked(question, drafts)
    point = _score(winner).row
    if broken := question.goal.broken(point):
        raise InputError(
            f"require: nothing meets the limits. The nearest miss is {texture}, at "
            f"{point['field_kA_m']:g} kA/m and {point['stress_mpa']:g} MPa, which breaks "
            f"{' and '.join(broken)}; ease a limit, or widen a range."
        )
    rows = [_described(trial, score, one._asdict()) for one, trial, score in ranked]
    if winner.card:
        fields = [point["field_kA_m"] + sign * settings.amplitude for sign in (-1, 1)]
        question.cautions += winner.card.cautions(fields, [point["stress_mpa"]])
    return Design(
        winner.structure,
        pd.DataFrame(rows, dtype=object).infer_objects(),
        _sensitivity(search, texture, winner, drafts[texture]),
        _compared(question.trial(rival, is_draft=False), _score(winner)) if rival else None,
        winner.card,
        question.cautions,
        [name for name in question.goal.names if name in point],
    )


def _rival(question: Question) -> Microstructure:
    """The user's structure. It is refused now if the model would refuse it."""
    settings, structure = question.settings, question.settings.compare
    if not isinstance(structure, Microstructure):
        structure = read_structure(structure, ReadOptions())
    rows = predict(
        question.predictor, [structure], question.fields_kA_m, material=settings.material
    )
    if not settings.needs_cards and (flags := min(rows["outside"], key=len)):
        question.cautions.append(
            f"The model flags {structure.name} ({flags[0]}), so it may have a better working point."
        )
    return structure.resized(rows["cell_nm"].iloc[0])


def _drafts(question: Question, search: TextureSearch) -> dict[Texture, Trial]:
    """The finalists that have a working point."""
    textures, drafts = search.finalists(), {}
    if question.settings.needs_cards:  # The model's cards are rough, and could overlook one.
        textures = list(dict.fromkeys(textures + search.usual_fibres()))
    with Progress("finalist", len(textures)) as progress:
        for texture in textures:
            try:
                if (trial := question.trial(search.structure(texture), is_draft=True)).best:
                    drafts[texture] = trial
            except InputError:
                raise
            except PolyhpcError:  # Its card did not converge.
                pass
            progress.advance()
    if not drafts:
        raise PolyhpcError("the solver converged for none of the candidates; try another --seed.")
    if len(drafts) < len(textures):
        question.cautions.append(
            f"{len(textures) - len(drafts)} candidates did not converge, and are left out."
        )
    return drafts


def _ranked(question: Question, drafts: dict[Texture, Trial]) -> list[tuple[Texture, Trial, Score]]:
    """The best first. The leader's draft gives way to its whole card, until a whole card leads."""
    trials, scores = dict(drafts), {texture: _score(one) for texture, one in drafts.items()}
    while True:
        leader, *_ = order = sorted(scores, key=lambda texture: scores[texture].rank())
        if not trials[leader].is_draft or scores[leader].shortfall > _HOPELESS:
            return [(texture, trials[texture], scores[texture]) for texture in order]
        trials[leader] = question.trial(drafts[leader].structure, is_draft=False)
        draft, scores[leader] = _score(drafts[leader]), _score(trials[leader])
        for texture in (one for one in order if trials[one].is_draft):
            scores[texture] = _corrected(_score(drafts[texture]), draft, scores[leader])


def _corrected(score: Score, draft: Score, whole: Score) -> Score:
    """Close rivals' drafts err alike, so one is moved as the leader's was by its whole card."""
    error = min(
        max(_share(whole.merit - draft.merit, draft.merit) or 0, -_DRAFT_ERROR), _DRAFT_ERROR
    )
    shortfall = score.shortfall and max(score.shortfall + whole.shortfall - draft.shortfall, 0)
    return Score(shortfall, score.merit + error * abs(score.merit), score.row)


def _score(trial: Trial) -> Score:
    if not trial.best:
        raise PolyhpcError(f"{trial.structure.name}: the solver found no working point for it.")
    return trial.best


def _described(trial: Trial, score: Score, naming: Row) -> Row:
    """A row of the result, at the trial's best working point."""
    question, row = trial.question, score.row
    goal, settings = question.goal, question.settings
    field_kA_m, preload_mpa = row["field_kA_m"], row["stress_mpa"]
    [predicted] = question.estimates(trial.sample, [field_kA_m], [preload_mpa]).to_dict("records")
    described = {
        "quantity": goal.quantity,
        **naming,
        "field_kA_m": field_kA_m,
        "predicted": _number(goal.value(predicted)),
        "uncertainty": _number(predicted.get(runs.column(goal.quantity, "uncertainty"))),
        "simulated": goal.sign * score.merit,
        **{name: row[name] for name in goal.names if name in row},
        "breaks": goal.broken(row),
        **question.conditions(preload_mpa).summary(),
    }
    if trial.card:
        described |= {"draft": trial.is_draft, "calibration": trial.card.about()["calibration"]}
        described |= {"amplitude": settings.amplitude, **settings.loads}
        described |= {"boundary": "spring"} if settings.spring_gpa else {}
    return described


def _compared(trial: Trial, winner: Score) -> Row:
    row = _described(trial, _score(trial), {"structure": trial.structure.name})
    return row | {"gain": _share(winner.merit - _score(trial).merit, row["simulated"])}


def _sensitivity(search: TextureSearch, texture: Texture, winner: Trial, draft: Trial) -> list[Row]:
    """One variable is off at a time. The change that a spread makes is taken between drafts."""
    question, best = winner.question, _score(winner)
    goal, point = question.goal, {key: best.row[key] for key in ("field_kA_m", "stress_mpa")}
    before = draft.at(*point.values()) if draft.is_draft else best.row

    def row_with(key: str, value: float) -> Row | None:
        if key in point:
            return winner.at(*(point | {key: value}).values())
        structure = search.structure(texture._replace(spread_deg=value))
        after = question.trial(structure, is_draft=True).at(*point.values())
        return before and after and {k: best.row[k] + after[k] - before[k] for k in after}

    varied = point | {"spread_deg": texture.spread_deg}
    changes = [(key, by * value) for key, value in varied.items() if value for by in (0.9, 1.1)]
    rows = []
    with Progress("variation", len(changes)) as progress:
        for key, value in changes:
            if row := row_with(key, value):
                found = goal.value(row)
                rows.append(
                    {
                        "varied": key,
                        "value": round(value, 9),
                        "simulated": _number(found),
                        "lost": _share(best.merit - goal.sign * found, best.merit),
                        "breaks": goal.broken(row),
                    }
                )
            progress.advance()
    return rows


def _share(part: float, whole: float) -> float | None:
    return _number(part / abs(whole)) if whole else None


def _number(value: Any) -> float | None:
    """As JSON can hold it."""
    return value if value is not None and math.isfinite(value) else None
