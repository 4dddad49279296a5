"""DREAM.3D files of versions 7 and 8 (DREAM3D-NX). Users name the groups, so arrays are sought."""

import math
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from polyhpc.core.limits import check_grains, check_grid
from polyhpc.core.phases import CUBIC
from polyhpc.errors import InputError
from polyhpc.structure.grain_map import GrainMap, may_be_cubic, renumber, rows_for
from polyhpc.structure.microstructure import voxel_edges
from polyhpc.structure.orientation import cubic_means, from_bunge, in_radians, to_bunge
from polyhpc.structure.read_options import ReadOptions

# Lower case and without spaces: version 8 writes `Euler Angles` where 7 wrote `EulerAngles`.
_ID_NAMES = ("featureids", "grainids")
# DREAM.3D's codes for the Laue groups, from 0.
_LATTICES = (
    *("hexagonal", CUBIC, "hexagonal", "cubic m-3", "triclinic", "monoclinic", "orthorhombic"),
    *("tetragonal", "tetragonal", "trigonal", "trigonal"),
)
# Version 8's codes for the units that a voxel could have. 100 and 101 stand for no unit.
_UNITS = {
    **{4: "pm", 5: "nm", 6: "µm", 7: "mm", 8: "cm", 9: "dm", 10: "m"},
    **{21: "Å", 22: "mil", 23: "inch"},
}


def read(path: Path, options: ReadOptions) -> GrainMap:
    """Read the grains of a DREAM.3D file of version 7 or 8."""
    try:
        with h5py.File(path, "r", locking=False) as file:
            return _Volume(file, path).grain_map(options.degrees)
    except InputError:
        raise
    except (OSError, KeyError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(
            f"{path}: cannot be read as DREAM.3D ({error}); if it was cut short, copy it again."
        ) from None


class _Volume:
    """The file's one image geometry that has grain ids, with the arrays under it."""

    def __init__(self, file: h5py.File, path: Path) -> None:
        self.path = path
        geometry, self.ids = _find_ids(file, path)
        dimensions, spacing = _dimensions_and_spacing(geometry)
        check_grid(dimensions, path)
        self.dimensions = dimensions
        self.spacing = voxel_edges(spacing, path)
        self.unit = _UNITS.get(np.ravel(geometry.attrs.get("Units", 100)).item())
        if not _fits(self.ids, dimensions, 1):
            raise InputError(
                f"{path}: {self.ids.name} has shape {self.ids.shape}, which does not fit a grid "
                f"of {dimensions}; export the file again."
            )
        self.arrays = _arrays(geometry)
        self.all_arrays = _arrays(file)

    def grain_map(self, degrees: bool) -> GrainMap:
        grain_ids, file_ids = renumber(self._voxel_values(self.ids, 1)[..., 0], 1, self.path)
        phases = self._phases(grain_ids, file_ids)
        lattices = self._lattices()
        table, voxel_angles = (
            self._grain_table("eulerangles", 3),
            self._voxel_array("eulerangles", 3),
        )
        # DREAM.3D's own averages come last, because some of its releases wrote wrong ones.
        if table is None and voxel_angles is None:
            table = self._grain_table("avgeulerangles", 3)
        if table is not None:
            euler = in_radians(self._rows(table, file_ids), degrees, self.path)
        else:
            cubic = may_be_cubic(phases, lattices)
            euler = self._mean_angles(voxel_angles, grain_ids, cubic, degrees)
        return GrainMap(
            self.path,
            grain_ids,
            file_ids,
            euler,
            self.spacing,
            unit=self.unit,
            phases=phases,
            lattices=lattices,
        )

    def _phases(
        self, grain_ids: NDArray[np.int32], file_ids: NDArray[np.int64]
    ) -> NDArray[np.str_]:
        if (table := self._grain_table("phases", 1)) is not None:
            return self._rows(table, file_ids)[:, 0].astype(str)
        if (array := self._voxel_array("phases", 1)) is None:
            return np.full(len(file_ids), "1")
        voxel_phases = self._voxel_values(array, 1)[..., 0]
        present = np.unique(voxel_phases)
        votes = np.array(
            [
                np.bincount(grain_ids[voxel_phases == phase], minlength=len(file_ids) + 1)[:-1]
                for phase in present
            ],
            float,
        )
        # Phase 0 marks a voxel that was not indexed: it wins only where there is no other.
        votes[present == 0] = np.minimum(votes[present == 0], 0.5)
        return present[votes.argmax(axis=0)].astype(str)

    def _lattices(self) -> dict[str, str]:
        """From the volume's own table, or else from the statistics that it was generated from."""
        for name, array in (*self.arrays, *self.all_arrays):
            if name == "crystalstructures":
                check_grains(array.size, self.path)
                codes = enumerate(array[()].ravel().tolist())
                return {
                    str(phase): _LATTICES[code]
                    for phase, code in codes
                    if 0 <= code < len(_LATTICES)
                }
        return {}

    def _mean_angles(
        self,
        array: h5py.Dataset | None,
        grain_ids: NDArray[np.int32],
        cubic: NDArray[np.bool_],
        degrees: bool,
    ) -> NDArray[np.float64]:
        if array is None:
            raise InputError(
                f"{self.path}: has grain ids but no EulerAngles for its grains or voxels; add "
                "orientations (Match Crystallography, or Convert Orientation Representation)."
            )
        counted = grain_ids < len(cubic)
        if (phases := self._voxel_array("phases", 1)) is not None:
            indexed = counted & (self._voxel_values(phases, 1)[..., 0] > 0)
            has_indexed = np.bincount(grain_ids[indexed], minlength=len(cubic) + 1) > 0
            counted &= indexed | ~has_indexed[grain_ids]
        angles = in_radians(self._voxel_values(array, 3)[counted], degrees, self.path)
        return to_bunge(cubic_means(from_bunge(angles), grain_ids[counted], cubic))

    def _voxel_array(self, wanted: str, components: int) -> h5py.Dataset | None:
        for name, array in self.arrays:
            if (
                name == wanted
                and array.parent == self.ids.parent
                and _fits(array, self.dimensions, components)
            ):
                return array
        return None

    def _voxel_values(self, array: h5py.Dataset, components: int) -> NDArray:
        """Indexed [x, y, z, component]."""
        return array[()].reshape(*self.dimensions[::-1], components).transpose(2, 1, 0, 3)

    def _grain_table(self, wanted: str, components: int) -> h5py.Dataset | None:
        """The array with a row a grain. Merged twins add a second; the voxels then decide."""
        tables = [
            array
            for name, array in self.arrays
            if name == wanted
            and array.parent != self.ids.parent
            and array.ndim in (1, 2)
            and math.prod(array.shape[1:]) == components
        ]
        return tables[0] if len(tables) == 1 else None

    def _rows(self, table: h5py.Dataset, file_ids: NDArray[np.int64]) -> NDArray:
        """Row 0 is a dummy, and ids may be sparse."""
        check_grains(len(table) - 1, self.path)
        rows = rows_for(file_ids, 1, len(table) - 1, self.path)
        return table[1:][rows].reshape(len(rows), -1)


def _fits(array: h5py.Dataset, dimensions: list[int], components: int) -> bool:
    """Whether `array` has a row for each voxel of an (x, y, z) grid, as [z, y, x] or flat."""
    sides = [side for side in array.shape if side > 1]
    grid = [side for side in (*dimensions[::-1], components) if side > 1]
    flat = [side for side in (math.prod(dimensions), components) if side > 1]
    return sides in (grid, flat) and array.size > 0


def _arrays(group: h5py.Group) -> list[tuple[str, h5py.Dataset]]:
    found = []

    def note(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            found.append((name.rpartition("/")[2].replace(" ", "").casefold(), item))

    group.visititems(note)
    return found


def _dimensions_and_spacing(group: h5py.Group) -> tuple[list[int], NDArray]:
    """Both are (x, y, z): attributes in version 8, and data sets in version 7."""
    if "_DIMENSIONS" in group.attrs:
        return group.attrs["_DIMENSIONS"].ravel().tolist(), group.attrs["_SPACING"]
    geometry = group["_SIMPL_GEOMETRY"]
    return geometry["DIMENSIONS"][:4].ravel().tolist(), geometry["SPACING"][:4]


def _voxel_ids(geometry: h5py.Group) -> list[h5py.Dataset]:
    """The arrays of grain ids for voxels. A table with a row a grain may bear the same name."""
    named = [array for name, array in _arrays(geometry) if name in _ID_NAMES]
    dimensions, _ = _dimensions_and_spacing(geometry)
    fitting = [array for array in named if _fits(array, dimensions, 1)]
    # An array of [z, y, x] is surely for voxels, and is kept even if it does not fit, to say so.
    return (
        [array for array in fitting if array.ndim > 2]
        or fitting
        or [array for array in named if math.prod(array.shape[1:]) > 1]
    )


def _find_ids(file: h5py.File, path: Path) -> tuple[h5py.Group, h5py.Dataset]:
    root = file.get("DataStructure", file.get("DataContainers"))
    if not isinstance(root, h5py.Group):
        raise InputError(
            f"{path}: is not a DREAM.3D file of version 7 or 8; save it again in DREAM.3D."
        )
    geometries = []

    def note(_: str, item: object) -> None:
        if isinstance(item, h5py.Group) and (
            "_DIMENSIONS" in item.attrs or "_SIMPL_GEOMETRY/SPACING" in item
        ):
            geometries.append(item)

    root.visititems(note)
    if not geometries:
        raise InputError(
            f"{path}: has no voxels (no image geometry), perhaps only statistics; run the pipeline "
            "that builds the volume, and save that."
        )
    found = [(geometry, ids) for geometry in geometries for ids in _voxel_ids(geometry)]
    if not found:
        check_grid(_dimensions_and_spacing(geometries[0])[0], path)
        raise InputError(
            f"{path}: its voxels have no grain ids (no FeatureIds array); segment it into grains "
            "first, with DREAM.3D's Segment Features."
        )
    if len(found) > 1:
        names = ", ".join(ids.name for _, ids in found)
        raise InputError(f"{path}: has several sets of grain ids ({names}); save a copy with one.")
    return found[0]
