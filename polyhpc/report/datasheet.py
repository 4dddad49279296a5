"""A data sheet as text, and as one HTML file that needs nothing else and holds no script."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from polyhpc.core.display import display
from polyhpc.core.quantities import SLOPES
from polyhpc.report.figures import INK, data_url, styled
from polyhpc.report.html import write_page

COLUMNS = {name: display(name) for name in ("stroke", "strain", "flux_density_T", *SLOPES)}
_HEADINGS = ["Field (kA/m)", *(column.heading for column in COLUMNS.values())]
# Past this ratio of the highest field to the middle one, the axis of fields is logarithmic.
_MOST_LINEAR_SPAN = 10


def text_lines(
    table: pd.DataFrame, about: Mapping[str, str], best: pd.Series | None
) -> Iterator[str]:
    """The conditions, a table for each preload, and the best working point."""
    yield ", ".join(f"{key.replace('_', ' ')}: {value}" for key, value in about.items())
    for stress_mpa, rows in table.groupby("stress_mpa", sort=False):
        yield f"\nPreload {stress_mpa:g} MPa"
        yield "  ".join(heading.rjust(7) for heading in _HEADINGS)
        for _, row in rows.iterrows():
            cells = (
                cell.rjust(max(len(h), 7)) for cell, h in zip(_cells(row), _HEADINGS, strict=True)
            )
            yield "  ".join(cells) + ("" if row["converged"] else "  NOT CONVERGED")
    if best is not None:
        yield f"\nBest working point: {_in_words(best)}"


def write_datasheet_page(
    output: Path,
    table: pd.DataFrame,
    about: Mapping[str, str],
    best: pd.Series | None,
    constants: Mapping[str, Any],
    cautions: Sequence[str],
) -> None:
    """Write the curves, the numbers behind them, the conditions and the material's `constants`."""
    write_page(
        output,
        "datasheet.html.j2",
        about=about,
        constants=constants,
        cautions=cautions,
        best=None if best is None else dict(zip(_HEADINGS, _cells(best), strict=True)),
        best_preload_mpa=None if best is None else best["stress_mpa"],
        curves={
            column.title: data_url(_curves(table, name, best)) for name, column in COLUMNS.items()
        },
        headings=_HEADINGS,
        tables={
            stress_mpa: [(_cells(row), row["converged"]) for _, row in rows.iterrows()]
            for stress_mpa, rows in table.groupby("stress_mpa", sort=False)
        },
    )


def _cells(row: pd.Series) -> list[str]:
    return [f"{row['field_kA_m']:g}", *(column.text(row[name]) for name, column in COLUMNS.items())]


def _in_words(row: pd.Series) -> str:
    text = {name: column.text(row[name]) for name, column in COLUMNS.items()}
    return (
        f"k33 = {text['k33']} at {row['field_kA_m']:g} kA/m and {row['stress_mpa']:g} MPa, where "
        f"d33 = {text['d33_nm_A']} nm/A and the stroke is {text['stroke']} ppm."
    )


@styled
def _curves(table: pd.DataFrame, name: str, best: pd.Series | None) -> Figure:
    column, figure = COLUMNS[name], Figure(figsize=(3.7, 3.1))
    axes = figure.subplots()
    for stress_mpa, rows in table.groupby("stress_mpa", sort=False):
        values = column.scale * rows[name].where(rows["converged"])
        marker = "o" if len(rows) < 15 else None
        axes.plot(rows["field_kA_m"], values, marker=marker, ms=3, label=f"{stress_mpa:g} MPa")
    if best is not None:
        axes.plot(best["field_kA_m"], column.scale * best[name], "o", c=INK, mfc="none", ms=8)
    axes.set(xlabel=_HEADINGS[0], ylabel=column.heading)
    fields = table["field_kA_m"].abs()
    if fields.max() > _MOST_LINEAR_SPAN * fields.median() > 0:
        axes.set_xscale("symlog", linthresh=fields[fields > 0].min(), linscale=0.3)
    axes.grid(alpha=0.25)
    axes.legend(fontsize=8, ncols=1 + table["stress_mpa"].nunique() // 7)
    return figure
