"""Solving a card's table, on as few voxels and at as few points as are accurate."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.constants import mu_0

from polyhpc import __version__
from polyhpc.cards import pinning
from polyhpc.cards.card import Card, Origin, read_card
from polyhpc.cards.cells import Numbers
from polyhpc.cards.energy import energy_of
from polyhpc.cards.settings import CardSettings
from polyhpc.cards.spacing import Array, at_shares, significant, spaced
from polyhpc.cards.table import MOST_POINTS, ResponseTable
from polyhpc.core.case import Case, Request, VoxelSize
from polyhpc.core.load import LoadPath
from polyhpc.core.material import Material, Materials, Substance
from polyhpc.core.numerics import Numerics
from polyhpc.core.quantities import Result, strain_along
from polyhpc.core.scale import ANY_CELL_NM
from polyhpc.errors import PolyhpcError
from polyhpc.solver.solve import Solver, solve
from polyhpc.structure.microstructure import Microstructure
from polyhpc.support.progress import Progress
from polyhpc.workflows.side_by_side import keeping_processes, solve_each

# The table ends at this stress, or at this elastic strain if that comes first.
_MOST_STRESS_MPA, _MOST_STRAIN = 300.0, 0.05
# In asinh. An interval is then halved while a line beside it is missed by more than this share of
# the range, when it is left out. With that line in place, the error is about a tenth as large.
_FIRST_STEP, _MOST_MISS, _MOST_HALVINGS = 1.4, 0.035, 5
# A coarser grid serves if it is this close to the structure's own, as a share of the range.
_MOST_GRID_ERROR = 0.004
_DIGITS = 4
# Each grid compiles anew for a GPU, which takes longer than the CPU does to try a smaller one.
_LEAST_VOXELS_ON_GPU = 64**3
_SIDES_IN_AN_OCTAVE = (8, 10, 12)
# Where grids and the finished card are checked, in shares of each axis' asinh. None is a node.
_CHECKED_FIELDS, _CHECKED_STRESSES = (0.11, 0.29, 0.47, 0.68), (-0.61, -0.31, 0.43)


@keeping_processes()
def card(
    structure: Microstructure,
    settings: CardSettings,
    materials: Materials,
    size: VoxelSize,
    solver: Solver = solve,
    *,
    halvings: int = _MOST_HALVINGS,
) -> Card:
    """Solve a free sample by method `domains`. Progress goes to standard error.

    Fewer `halvings` of the table's steps give a quicker draft.
    """
    along = {"field_direction": settings.direction, "stress_direction": settings.direction}
    case = Request(materials, LoadPath.parse(along), Numerics(method="domains")).on(structure, size)
    constants = case.conditions.describe()["material"]
    calibration = read_card(settings.like).calibration_for(constants) if settings.like else None

    with Progress("point", None) as progress:
        own = Tabulator(case, solver, settings.device, progress)
        fields, stresses = _axes(case.materials, own.youngs_gpa)
        checked = fields.at(_CHECKED_FIELDS), stresses.at(_CHECKED_STRESSES)
        reference = own.table(*checked, fields.scale, stresses.scale)
        coarsest = next(_coarser(own, reference), own)
        table = replace(_refined(coarsest, fields, stresses, halvings), youngs_gpa=own.youngs_gpa)
    origin = Origin(
        structure=structure.name,
        structure_id=structure.content_id(),
        grains=structure.grains,
        grid=structure.shape,
        solved_grid=coarsest.case.structure.shape,
        direction=settings.direction,
        material=case.conditions.summary()["material"],
        constants=constants,
        cautions=tuple(size.cautions(structure)),
        polyhpc_version=__version__,
        solver_revision=case.conditions.method.revision,
        table_error=float(significant(_largest_error(table, reference), 2)),
    )
    return Card(table, calibration, origin)


@dataclass(frozen=True)
class Tabulator:
    """The rows of a table, for one case's structure and direction."""

    case: Case
    solver: Solver
    device: str
    progress: Progress

    @cached_property
    def youngs_gpa(self) -> float:
        """At fixed magnetisation."""
        # Method `stiffness` would refuse a stack of plates, which has a modulus along them.
        materials = self.case.materials
        each = {phase: _without_strain(one) for phase, one in materials.by_phase.items()}
        rigid = Materials(material=each, stiffness=materials.stiffness)
        [[at_rest]] = self._solved(replace(self.case, materials=rigid), [0.0], [0.0])
        return float(significant(at_rest.youngs_gpa, 7))

    def values(self, fields_kA_m: Array, stresses_mpa: Array) -> Array:
        """[`ROWS`, fields, stresses]"""
        stresses = stresses_mpa.tolist()
        sweeps = zip(self._solved(self.case, fields_kA_m.tolist(), stresses), stresses, strict=True)
        rows = [[self._row(one, stress_mpa) for one in results] for results, stress_mpa in sweeps]
        return significant(np.transpose(rows), 7)

    def table(self, fields_kA_m: Array, stresses_mpa: Array, *scales: float) -> ResponseTable:
        values = self.values(fields_kA_m, stresses_mpa)
        return ResponseTable(fields_kA_m, stresses_mpa, values, self.youngs_gpa, *scales)

    def _solved(
        self, case: Case, fields_kA_m: Sequence[float], stresses_mpa: Sequence[float]
    ) -> list[list[Result]]:
        keys = {"fields_kA_m": tuple(fields_kA_m), "field_order": "given"}
        loads = (case.load.model_copy(update=keys | {"stress_mpa": one}) for one in stresses_mpa)
        cases = [replace(case, load=load) for load in loads]
        return solve_each(cases, self.solver, self._count, self.device, slopes=True)

    def _count(self, case: Case, result: Result) -> None:
        if not result.converged:
            raise PolyhpcError(
                f"{case.structure.name} did not converge at {result.field_kA_m:g} kA/m and "
                f"{case.load.stress_mpa:g} MPa, so it has no card; try a larger smoothing_J_m3, or "
                "a stiffer matrix."
            )
        self.progress.advance(1, f"on {' × '.join(map(str, case.structure.shape))} voxels")

    def _row(self, result: Result, stress_mpa: float) -> tuple[float, ...]:
        strain = strain_along(self.case.load.field_direction, result.mean_strain)
        return (
            result.polarisation_T,
            strain - stress_mpa / (1e3 * self.youngs_gpa),
            result.permeability - 1,
            result.d33_nm_A,
            1 / result.youngs_gpa - 1 / self.youngs_gpa,
        )


def _without_strain(one: Substance) -> Substance:
    none = {"lambda100": 0.0, "lambda111": 0.0}
    return one.model_copy(update=none) if isinstance(one, Material) else one


class _Axis(NamedTuple):
    """Of fields in kA/m, or of stresses in MPa. Points are spaced evenly in asinh(x / scale)."""

    scale: float
    end: float

    def at(self, shares: Sequence[float]) -> Array:
        return significant(at_shares(0, self.end, self.scale, shares), _DIGITS)

    def first_nodes(self) -> Array:
        """From zero to the end."""
        return significant(spaced(0, self.end, self.scale, _FIRST_STEP), _DIGITS)


def _axes(materials: Materials, youngs_gpa: float) -> tuple[_Axis, _Axis]:
    """Each scale is where the softest magnet starts to turn. The fields saturate every magnet."""
    most_mpa = min(_MOST_STRESS_MPA, 1e3 * _MOST_STRAIN * youngs_gpa)
    field_scales, stress_scales, saturating = [], [most_mpa / 4], []
    for one in materials.magnets:
        smoothing_J_m3, per_kA_m = one.smoothing_J_m3 or 0, 1e3 * mu_0 * one.saturation_A_m
        per_mpa = 1.5e6 * max(abs(one.lambda100), abs(one.lambda111))
        field_scales.append(smoothing_J_m3 / per_kA_m)
        stress_scales.append(2 * smoothing_J_m3 / per_mpa if per_mpa else math.inf)
        crystal_J_m3 = 2 * abs(one.k1_J_m3) + abs(one.k2_J_m3) / 2 + 200 * smoothing_J_m3
        saturating.append(2 * (crystal_J_m3 + 2 * per_mpa * most_mpa) / per_kA_m)
    stray_kA_m = 2e-3 * materials.magnet.saturation_A_m * (len(materials.by_phase) > 1)
    fields = significant([min(field_scales), max(saturating) + stray_kA_m], _DIGITS).tolist()
    return _Axis(*fields), _Axis(*significant([min(stress_scales), most_mpa], _DIGITS).tolist())


def _coarser(own: Tabulator, reference: ResponseTable) -> Iterator[Tabulator]:
    """Those that give the `reference` of the structure's own grid, from the coarsest."""
    case, longest = own.case, max(own.case.structure.shape)
    sides = (side * 2**octave for octave in range(20) for side in _SIDES_IN_AN_OCTAVE)
    for side in (side for side in sides if side <= 0.8 * longest):
        coarse = case.structure.coarsened(longest / side).resized([ANY_CELL_NM])
        device = own.device if coarse.grain_ids.size >= _LEAST_VOXELS_ON_GPU else "cpu"
        coarser = replace(own, case=replace(case, structure=coarse), device=device)
        try:
            values = coarser.values(reference.fields_kA_m, reference.stresses_mpa)
        except PolyhpcError:  # So few voxels can break a thin skeleton, or not serve every rank.
            continue
        if _largest_share(values[:2] - reference.values[:2], reference) <= _MOST_GRID_ERROR:
            yield coarser


def _refined(tabulator: Tabulator, fields: _Axis, stresses: _Axis, halvings: int) -> ResponseTable:
    tensions = stresses.first_nodes()
    both = np.concatenate([-tensions[:0:-1], tensions])
    table = tabulator.table(fields.first_nodes(), both, fields.scale, stresses.scale)
    for axis in (0, 1) * halvings:
        misses = table.misses(axis)
        added = significant(table.between(axis, 2)[1::2], _DIGITS)
        added = added[np.maximum(misses[1:], misses[:-1]) > _MOST_MISS]
        across = table.nodes(1 - axis)
        if 0 < len(added) <= MOST_POINTS // len(across) - len(misses):
            grid = (across, added) if axis else (added, across)
            table = table.with_lines(axis, added, tabulator.values(*grid))
    return table


def _largest_error(table: ResponseTable, reference: ResponseTable) -> float:
    """Of the energy that the card will use, at the reference's points."""
    grid = np.meshgrid(1e3 * reference.fields_kA_m, 1e6 * reference.stresses_mpa, indexing="ij")
    cells = Numbers().cells(math.inf)
    found = pinning.from_demagnetised(energy_of(table), cells, *map(np.ravel, grid))
    return _largest_share(found.reshape(2, *grid[0].shape) - reference.values[:2], table)


def _largest_share(errors: Array, table: ResponseTable) -> float:
    return float((abs(errors).max(axis=(1, 2)) / table.ranges).max())
