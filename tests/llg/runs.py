"""Small runs, and the files that they write."""

import numpy as np
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOHDF import vtkHDFReader

from polyhpc.structure.formats.npz import write_npz
from tests.solver.cases import polycrystal, simulate


def llg(**settings):
    return {"method": "llg", **settings}


def saved_polycrystal(folder, grid=(7, 6, 5), seed=1):
    path = folder / f"grains-{seed}.npz"
    write_npz(path, polycrystal(grid, 6, seed, cell_nm=(4, 5, 6)))
    return path


def last_m(structure, fields_kA_m, settings, **options):
    """As [component, x, y, z]."""
    states = []

    def keep(_, voxels):
        states.append(voxels.m().copy())

    results = simulate(structure, fields_kA_m, settings, observe=keep, **options)
    assert all(result.converged for result in results)
    return states[-1]


def read_series(path):
    return np.genfromtxt(path, delimiter=",", names=True)


def read_fields(path):
    """VTK's own reading of the file: the image, and its arrays as [x, y, z, component]."""
    reader = vtkHDFReader()
    reader.SetFileName(str(path))
    reader.Update()
    image = reader.GetOutput()
    cells = image.GetCellData()
    nx, ny, nz = (points - 1 for points in image.GetDimensions())
    arrays = map(cells.GetArray, range(cells.GetNumberOfArrays()))
    return image, {
        array.GetName(): vtk_to_numpy(array).reshape(nz, ny, nx, -1).swapaxes(0, 2)
        for array in arrays
    }
