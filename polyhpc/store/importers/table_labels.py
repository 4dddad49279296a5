"""The labels in a table of measurements, checked and in the store's units."""

import re

import numpy as np
from numpy.typing import NDArray

from polyhpc.errors import InputError
from polyhpc.store.importers.conditions import check_conditions
from polyhpc.store.importers.labelled import Label
from polyhpc.store.importers.numbers import numbers
from polyhpc.store.importers.preloads import PreloadColumn
from polyhpc.store.importers.split_numbers import check_split_numbers
from polyhpc.store.importers.table import Table
from polyhpc.store.importers.units import (
    COLUMNS,
    FIELD,
    FLUX_UNITS,
    LAMBDA_EFF,
    MAX_STRAIN,
    MU0_H,
    Column,
    check_labels,
    check_remarks,
    squeezed,
)

_FLUX_UNITS = {squeezed(unit) for unit in FLUX_UNITS}
_ALL_UNITS = {unit for unit in FIELD.units | LAMBDA_EFF.units if not unit[0].isdigit()}


def labels_in(table: Table) -> list[tuple[str, Label]]:
    """For each row, the name of its structure file as it is written, and its label."""
    name_at, field_at, lambda_at = places = [table.place(column) for column in COLUMNS]
    preloads = PreloadColumn.find(table)
    optional = [preloads.place] if preloads else []
    check_split_numbers(table, places, optional)
    check_conditions(table, places + optional)
    _check_no_column_of_units(table, places + optional)
    if not table.rows:
        return []
    field_words, field_factors = _numbers_and_factors(table, FIELD, field_at)
    lambda_words, lambda_factors = _numbers_and_factors(table, LAMBDA_EFF, lambda_at)
    lines = [row.line for row in table.rows]
    unloaded = ["0"] * len(lines), [1.0] * len(lines)
    stress_words, stress_factors = preloads.numbers_and_factors() if preloads else unloaded
    columns = zip(lines, field_words, lambda_words, stress_words, strict=True)
    words = [(line, cells) for line, *cells in columns]
    typed = numbers(words, table.source, points_are_decimal=table.separator in (",", None))
    fields, strains = _rounded(typed[:, 0] * field_factors), _rounded(typed[:, 1] * lambda_factors)
    if set(lambda_factors) != {1} and 0 < np.abs(strains).max() < 1e-6 * MAX_STRAIN:
        raise InputError(
            f"{table.source}: the values under '{table.heading(lambda_at)}' are so small that "
            "they look like strains; head the column lambda_eff."
        )
    ppm_fix = "head the column lambda_eff_ppm, or give strains"
    check_labels(fields, strains, lines, table.source, ppm_fix)
    stresses = preloads.signed_mpa(typed[:, 2] * stress_factors) if preloads else [0.0] * len(lines)
    return [
        (row.cell(name_at), Label(table.source, row.line, *values))
        for row, *values in zip(
            table.rows, fields.tolist(), strains.tolist(), stresses, strict=True
        )
    ]


def _check_no_column_of_units(table: Table, needed: list[int]) -> None:
    fix = "put the units in the headings, as in field_Oe or lambda_eff_ppm"
    for place in sorted(set(range(table.width)) - set(needed)):
        heading = table.heading(place)
        if squeezed(heading).endswith(("unit", "units")):
            raise InputError(
                f"{table.source}: the column '{heading[:60]}' would be ignored; delete it, and "
                f"{fix}."
            )
        for row in table.rows:
            # Under a heading, a T or a G may be an initial or a grade.
            cell = row.cell(place)
            if cell in _ALL_UNITS and (len(cell) > 1 or not heading):
                raise InputError(
                    f"{table.source}, line {row.line}: '{cell}' is a unit in a column of its own; "
                    f"delete it, and {fix}."
                )


def _numbers_and_factors(table: Table, column: Column, place: int) -> tuple[list[str], list[float]]:
    """Each row's number, still as text, and the factor that takes it to the store's unit."""
    heading, under = table.heading(place), squeezed(table.units.cell(place))
    if under and under not in column.factors:
        raise InputError(
            f"{table.source}, line {table.units.line}: '{table.units.cell(place)[:40]}' is not a "
            f"known unit of {column.name}; give one of {', '.join(column.units)}."
        )
    above = {column.unit_in(table.header.cell(place)) or "", under}
    words, units = zip(*(column.split_unit(row.cell(place)) for row in table.rows), strict=True)
    factors = {}
    for unit in dict.fromkeys(units):
        stated = (above | {unit}) - {""}
        where = f"{table.source}, line {table.rows[units.index(unit)].line}"
        if len({column.factors[each] for each in stated}) > 1:
            raise InputError(f"{where}: the value under '{heading}' has two units; keep one.")
        if column is FIELD and re.search(MU0_H, squeezed(heading)) and not stated & _FLUX_UNITS:
            raise InputError(
                f"{table.source}, line {table.header.line}: is '{heading}' in tesla or millitesla? "
                "Head it mu0H (T) or mu0H (mT), or field_kA_m if it is H in kA/m."
            )
        if not stated and any(units):
            raise InputError(
                f"{where}: the value under '{heading}' has no unit, and others have one; add it."
            )
        if not stated:
            fix = f"end the heading '{heading}' with the unit of its column"
            check_remarks(column, table.remarks, table.source, fix)
        factors[unit] = column.factors[stated.pop()] if stated else 1.0
    return list(words), [factors[unit] for unit in units]


def _rounded(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Without the noise of a conversion, so that 610 ppm is exactly 0.00061."""
    return np.array([float(f"{value:.15g}") for value in values])
