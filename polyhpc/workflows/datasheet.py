"""An actuator's data sheet: stroke, flux density and their slopes, against field and preload."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from polyhpc.cards.settings import CardSettings
from polyhpc.core.case import Case, Request, VoxelSize
from polyhpc.core.datasheet import Datasheet, conditions_and_about
from polyhpc.core.load import LoadPath
from polyhpc.core.material import Materials, material_text
from polyhpc.core.numerics import Numerics
from polyhpc.core.phases import assignment_text
from polyhpc.core.quantities import SLOPES, Result, strain_along
from polyhpc.errors import InputError
from polyhpc.physics.observables import flux_density_T, stroke
from polyhpc.solver.solve import Solver, solve
from polyhpc.structure.microstructure import Microstructure
from polyhpc.support.progress import Progress
from polyhpc.workflows.card import card
from polyhpc.workflows.datasheet_card import card_sheet, require_along
from polyhpc.workflows.datasheet_points import structure_points
from polyhpc.workflows.datasheet_settings import CardUse, DatasheetSettings, LineariseSettings
from polyhpc.workflows.side_by_side import solve_each


def datasheet(
    structure: Microstructure,
    settings: DatasheetSettings,
    use: CardUse,
    materials: Materials,
    size: VoxelSize,
    solver: Solver = solve,
) -> Datasheet:
    """Solve a free sample at every preload and field, or solve its card. Progress is shown."""
    unloaded = Request(materials, LoadPath(), Numerics(method="domains")).on(structure, size)
    if use.like:
        require_along(settings, settings.field_direction, "the card is solved along the field")
        along = CardSettings(like=use.like, direction=settings.field_direction)
        return card_sheet(card(structure, along, materials, size, solver), settings, use)
    if use.loads:
        raise InputError(
            f"{next(iter(use.loads))}: a structure is solved as a free sample; add --like CARD, "
            "or give the card that `polyhpc card` makes of it."
        )
    preloads_mpa, fields = structure_points(unloaded, settings)
    solved_fields = sorted({0.0, *fields})  # The stroke is measured from zero field.
    cases = preloaded_cases(unloaded, settings, solved_fields, preloads_mpa)
    with Progress("point", len(cases) * len(solved_fields)) as progress:
        sweeps = solve_each(cases, solver, lambda *_: progress.advance(), slopes=True)
    table = pd.DataFrame(
        sheet_row(one, results[solved_fields.index(0)], case.load)
        for case, results in zip(cases, sweeps, strict=True)
        for one in results
        if one.field_kA_m in fields
    )
    return _described(table, cases[0], size.cautions(structure))


def preloaded_cases(
    unloaded: Case,
    settings: DatasheetSettings | LineariseSettings,
    fields_kA_m: Sequence[float],
    preloads_mpa: Sequence[float],
) -> list[Case]:
    """A sweep of the fields, in their order, at each preload, along the axes of the `settings`."""
    keys = settings.model_dump() | {"fields_kA_m": fields_kA_m, "field_order": "given"}
    loads = (LoadPath.parse(keys | {"stress_mpa": one}) for one in preloads_mpa)
    return [replace(unloaded.conditions, load=load).on(unloaded.structure) for load in loads]


def sheet_row(result: Result, at_zero: Result, load: LoadPath) -> dict[str, Any]:
    """A data sheet's row, from the results at a field and at zero field. Slopes are optional."""
    now, before = (strain_along(load.field_direction, one.mean_strain) for one in (result, at_zero))
    return {
        "stress_mpa": load.stress_mpa + 0.0,
        "field_kA_m": result.field_kA_m,
        "stroke": stroke(now, before),
        "strain": now,
        "flux_density_T": flux_density_T(result.field_kA_m, result.polarisation_T),
        **{name: result.values[name] for name in SLOPES if name in result.values},
        "polarisation_T": result.polarisation_T,
        "converged": result.converged and at_zero.converged,
    }


def _described(table: pd.DataFrame, case: Case, cautions: list[str]) -> Datasheet:
    structure, described, load = case.structure, case.conditions.describe(), case.load
    has_phases = any(phase.substance for phase in structure.phases)
    phases = {"phases": assignment_text(case.materials, structure.phases)} if has_phases else {}
    conditions, about = conditions_and_about(
        structure.name,
        structure.grains,
        structure.shape,
        material_text(described["material"]) or "",
        described["boundary"],
        (load.field_direction, load.stress_direction),
    )
    about |= phases | {"stiffness": described["stiffness"]}
    if failed := int((~table["converged"]).sum()):
        cautions.append(
            f"{failed} of the {len(table)} points did not converge; do not rely on them."
        )
    return Datasheet(table.assign(**conditions), about, described["material"], cautions)
