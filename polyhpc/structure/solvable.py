"""Making a file's grains fit to solve: one cubic phase, with every voxel in a grain."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from polyhpc.errors import InputError
from polyhpc.structure.grain_map import GrainMap
from polyhpc.structure.microstructure import Microstructure
from polyhpc.structure.settings import ReadOptions
from polyhpc.structure.units import sides_text


class _Gap(NamedTuple):
    """The voxels that are in no kept grain."""

    voxels: int
    box_voxels: int

    @property
    def may_be_filled(self) -> bool:
        """Past half of the box, the result would be mostly invention."""
        return 2 * self.voxels <= self.box_voxels

    def __str__(self) -> str:
        share = self.voxels / self.box_voxels
        percent = np.format_float_positional(100 * share, 3, fractional=False, trim="-")
        return f"{self.voxels:,} of {self.box_voxels:,} voxels ({percent}%)"


def to_structure(grains: GrainMap, options: ReadOptions) -> Microstructure:
    """The phase that `options` keeps, filled if they allow it, or an `InputError` with the fix."""
    # No choice of phase can help here, so this comes before any advice on phases.
    if not (gap := _gap(grains, np.ones(grains.grains, bool))).may_be_filled:
        raise InputError(
            f"{grains.path}: {gap} are unassigned. The solver has no pores, and filling them "
            "would invent most of the structure; crop the file to a part that its grains fill."
        )
    kept = _kept_grains(grains, options.phase)
    grain_ids = grains.grain_ids
    if _gap(grains, kept).voxels:
        _require_fillable(grains, kept, options)
        grain_ids = _filled(grains, kept)
    return Microstructure(
        grain_ids,
        grains.euler[kept],
        grains.cell_nm,
        grains.spacing,
        grains.path.stem,
        grains.texture,
    )


def reading_notes(grains: GrainMap, options: ReadOptions) -> list[str]:
    """A sentence for the unit that `to_structure` used, and one for the share that it filled."""
    notes = []
    if grains.unit and grains.cell_nm:
        notes.append(
            f"{grains.path}: its lengths are in {grains.unit}, so a voxel is "
            f"{sides_text(grains.cell_nm)} nm unless --cell-nm is given."
        )
    if (gap := _gap(grains, _kept_grains(grains, options.phase))).voxels:
        notes.append(f"{grains.path}: filled {gap} from the nearest grains.")
    return notes


def _gap(grains: GrainMap, kept: NDArray[np.bool_]) -> _Gap:
    box_voxels = grains.grain_ids.size
    return _Gap(box_voxels - int(grains.voxels[kept].sum()), box_voxels)


def _kept_grains(grains: GrainMap, phase: str | None) -> NDArray[np.bool_]:
    lattices = grains.lattices_present()
    listing = ", ".join(f"{name}: {lattice}" for name, lattice in lattices.items())
    if phase is None:
        if len(lattices) > 1:
            raise InputError(
                f"{grains.path}: has {len(lattices)} phases ({listing}), and the solver takes one "
                f"cubic material; {_advice_on_phases(grains)}."
            )
        if not grains.may_be_cubic().all():
            [lattice] = lattices.values()
            raise InputError(
                f"{grains.path}: its phase is {lattice}, not cubic; --phase all treats its "
                "grains as the cubic material all the same."
            )
    elif phase.casefold() != "all":
        kept = np.char.lower(grains.grain_phases()) == phase.lower()
        if not kept.any():
            raise InputError(
                f"{grains.path}: has no phase '{phase}'; give `all` or one of these ({listing})."
            )
        return kept
    return np.ones(grains.grains, bool)


def _advice_on_phases(grains: GrainMap) -> str:
    """Names a phase to keep only if it may be cubic, and is large enough to fill the rest from."""
    advice = "--phase all treats every grain as the cubic material"
    phases = grains.grain_phases()
    for phase in np.unique(phases[grains.may_be_cubic()]):
        if _gap(grains, phases == phase).may_be_filled:
            return f"{advice}, and --phase {phase} --fill-unassigned keeps one phase"
    return advice


def _require_fillable(grains: GrainMap, kept: NDArray[np.bool_], options: ReadOptions) -> None:
    gap = _gap(grains, kept)
    outside = "" if kept.all() else f" or outside phase {options.phase}"
    cause = f"{grains.path}: {gap} are unassigned{outside}"
    if not gap.may_be_filled:
        raise InputError(
            f"{cause}, and filling them would invent most of the structure; "
            f"{_advice_on_phases(grains)}."
        )
    if not options.fill_unassigned:
        raise InputError(
            f"{cause}, and the solver has no pores; --fill-unassigned gives each to the nearest "
            "grain."
        )


def _filled(grains: GrainMap, kept: NDArray[np.bool_]) -> NDArray[np.int32]:
    """Each voxel's nearest kept grain, numbered among those kept.

    It is sought inside the box, since a scan's far side is no neighbour.
    """
    from scipy.ndimage import distance_transform_edt

    missing = np.append(~kept, True)[grains.grain_ids]
    nearest = distance_transform_edt(
        missing, grains.spacing, return_distances=False, return_indices=True
    )
    return (np.cumsum(kept, dtype=np.int32) - 1)[grains.grain_ids[tuple(nearest)]]
