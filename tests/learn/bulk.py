"""Small stores of the domain model and of stiffness, labelled by the real solver."""

import functools

from tests.learn.cases import solved, structure

FIELDS = (0, 15, 40, 100, 250)
PRELOADS = (0, -8, -16)
STRUCTURES = 30


def rod(index, **changes):
    return structure(index, **{"grid": 7, "cell_nm": 5000} | changes)


@functools.cache
def swept(index):
    return [solved(rod(index), FIELDS, stress_mpa=stress_mpa) for stress_mpa in PRELOADS]
