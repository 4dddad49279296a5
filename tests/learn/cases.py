"""Small structures, labelled by the real solver."""

import functools
from dataclasses import replace

from polyhpc.core.case import Case, Conditions
from polyhpc.learn.data.samples import Sample
from polyhpc.learn.settings import TrainSettings
from polyhpc.solver.solve import solve
from polyhpc.store.records import SolvedCase, StoredStructure
from polyhpc.store.writer import Writer
from polyhpc.structure.generator import generate
from polyhpc.structure.settings import GeneratorSettings

PHYSICS = Conditions.parse({})
FIELDS = (1000.0, 600.0, 300.0)
STRUCTURES = 40


def structure(index, **changes):
    recipe = {"grid": 10, "grains": (6, 20), "cell_nm": 6, "texture": "mixed"} | changes
    return generate(GeneratorSettings.parse(recipe), seed=7, index=index)


def sample(index, **changes):
    return Sample.unlabelled(structure(index, **changes), FIELDS)


@functools.cache
def case(index):
    return solved(structure(index))


def solved(made, fields=FIELDS, **keys):
    case = Case.of(made, fields_kA_m=list(fields), **keys)
    return SolvedCase.of(StoredStructure.pack(made), case.conditions, solve(case))


def with_labels(one, **columns):
    labels = one.labels.copy()
    for name, values in columns.items():
        labels[name] = values
    return replace(one, labels=labels)


def write_store(path, cases):
    with Writer(path) as writer:
        for one in cases:
            writer.add(case(one) if isinstance(one, int) else one)
    return path


def settings(**changes):
    return TrainSettings.parse({"epochs": 2, "device": "cpu"} | changes)
