"""Printing the test errors of a run or a study."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyhpc.learn.prediction.predictor import Predictor


def print_scores(metrics: Mapping[str, Any], split: str) -> None:
    """Print each target's test errors beside its baselines, with any cautions."""
    from polyhpc.learn.evaluation.scores import cautions

    each = metrics["targets"]
    if len(each) == 1:
        _print_one(*next(iter(each.items())))
    else:
        _print_several(each)
    for caution in cautions(metrics):
        print(caution)
    if len(each) < 2 and metrics["test_coverage_90"] is not None:
        print(f"90% intervals hold {metrics['test_coverage_90']:.0%} of the test labels.")
    if split == "point":
        print("Split by point, the test structures were seen in training; new ones fare worse.")


def print_withheld(predictor: "Predictor") -> None:
    """Say which slopes a model does not give, and why."""
    for reason in dict.fromkeys(predictor.withheld.values()):
        names = (name for name, why in predictor.withheld.items() if why == reason)
        print(f"No {', '.join(names)}: {reason}.")


def rounds_in_words(saved: dict[str, Any]) -> list[str]:
    """The lines of a table of a campaign's rounds and of its outcome, from `Record.as_json`."""
    from polyhpc.learn.rounds.record import Record

    record = Record.from_json(saved)
    return [*table_lines(record.table()), record.in_words()] if record.rounds else []


def _print_one(target: str, scores: Mapping[str, Any]) -> None:
    from polyhpc.core.display import display

    how = display(target)
    rows = [["", "MARE", "of range", f"MAE/{how.unit}".rstrip("/"), "R²"]]
    for name, one in {"model": scores, **scores["baselines"]}.items():
        relative = (shown(one.get(key), ".2%") for key in ("test_mare", "test_of_range"))
        absolute, r2 = how.text(one["test_mae"]), shown(one["test_r2"], ".4f")
        rows.append([name.replace("_", " "), *relative, absolute, r2])
    print_table(rows)


def _print_several(each: Mapping[str, Mapping[str, Any]]) -> None:
    from polyhpc.core.display import display
    from polyhpc.learn.evaluation.scores import ERROR_TITLES

    names = list(dict.fromkeys(name for one in each.values() for name in one["baselines"]))
    titles = (name.replace("_", " ") for name in names)
    rows = [["", "MAE", "in 90%", "error as", "model", *titles]]
    for target, one in each.items():
        compared = (one, *(one["baselines"].get(name, {}) for name in names))
        rows.append(
            [
                target,
                display(target).with_unit(one["test_mae"]),
                shown(one["test_coverage_90"], ".0%"),
                ERROR_TITLES[one["measure"]],
                *(shown(scores.get(one["measure"]), ".2%") for scores in compared),
            ]
        )
    print_table(rows)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Print `table_lines`."""
    print(*table_lines(rows), sep="\n")


def table_lines(rows: Sequence[Sequence[str]]) -> Iterator[str]:
    """Rows of equal length, with the first column to the left and the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for first, *others in rows:
        cells = (cell.rjust(width) for cell, width in zip(others, widths[1:], strict=True))
        yield "  ".join([first.ljust(widths[0]), *cells]).rstrip()


def shown(value: float | None, style: str) -> str:
    """A number in a format such as `.2%`, or a dash if there is none."""
    return "-" if value is None else format(value, style)
