"""Turning a map's voxels into the frame of its Euler angles."""

from dataclasses import replace

import numpy as np

from polyhpc.structure.grain_map import GrainMap
from polyhpc.structure.orientation import CUBIC_SYMMETRY, from_bunge
from polyhpc.structure.read_options import SCAN_FRAMES


def in_euler_frame(grains: GrainMap) -> GrainMap:
    """A map as it was scanned, turned by its `Scan.frame` and then by its `Scan.surface_deg`.

    Voxels can only be turned by right angles. What is left over becomes `Scan.askew_deg`.
    """
    assert grains.scan
    x, y = (
        np.eye(3)["xy".index(axis[-1])] * (-1 if "−" in axis else 1)
        for axis in SCAN_FRAMES[grains.scan.frame]
    )
    surface = from_bunge(np.radians(grains.scan.surface_deg))
    askew = (CUBIC_SYMMETRY.inv() * surface).magnitude()
    # Its columns are where the map's own axes point.
    turn = CUBIC_SYMMETRY[askew.argmin()].as_matrix() @ np.column_stack([x, y, np.cross(x, y)])
    signs, order = np.rint(turn.sum(axis=0)), np.abs(turn).argmax(axis=1)
    ids = np.flip(grains.grain_ids, tuple(np.flatnonzero(signs < 0))).transpose(order)
    dx, dy, dz = (grains.spacing[axis] for axis in order)
    along_x, along_y, along_z = (
        "−" * int(sign < 0) + "xyz"[axis] for sign, axis in zip(signs, order.argsort(), strict=True)
    )
    scan = replace(
        grains.scan,
        axes=(along_x, along_y, along_z),
        askew_deg=round(float(np.degrees(askew.min())), 1),
    )
    return replace(grains, grain_ids=np.ascontiguousarray(ids), spacing=(dx, dy, dz), scan=scan)
