"""Choosing the structures to solve: of several candidates, those least like the ones in hand."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from polyhpc.learn.prediction.measures import in_steps

CANDIDATES_EACH = 5
Measures = Mapping[str, float]


def farthest(held: Sequence[Measures], candidates: Sequence[Measures], count: int) -> list[int]:
    """Return the indices of `count` candidates, each the farthest from all held or taken before.

    Each structure is given by its `measures.measure`. A value that is missing counts as the mean.
    """
    table = pd.DataFrame([*held, *candidates], dtype=float)
    table = table.fillna(table.mean())
    steps = np.column_stack(
        [np.zeros(len(table)), *(in_steps(str(k), v) for k, v in table.items())]
    )
    of_held, of_candidates = np.split(steps, [len(held)])
    distance, taken = cdist(of_candidates, of_held).min(axis=1, initial=np.inf), []
    for _ in range(count):
        taken.append(index := int(distance.argmax()))
        distance = np.minimum(distance, cdist(of_candidates, of_candidates[[index]])[:, 0])
        distance[index] = -1
    return taken
