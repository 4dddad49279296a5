"""Small structures, labelled by the real solver."""

import functools
from dataclasses import replace

from polyhpc.learn.samples import Sample
from polyhpc.learn.settings import TrainSettings
from polyhpc.solver.settings import SolverSettings
from polyhpc.solver.sweep import simulate
from polyhpc.store.records import Case
from polyhpc.store.writer import Writer
from polyhpc.structure.generator import generate
from polyhpc.structure.settings import GeneratorSettings

PHYSICS = SolverSettings()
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


def solved(made, fields=FIELDS, physics=PHYSICS):
    return Case.simulated(made, simulate(made, fields, physics), physics)


def with_labels(one, **columns):
    labels = one.labels.copy()
    for name, values in columns.items():
        labels[name] = values
    return replace(one, labels=labels)


def write_store(path, cases, physics=PHYSICS):
    with Writer(path, physics.physics()) as writer:
        for one in cases:
            writer.add(case(one) if isinstance(one, int) else one)
    return path


def settings(**changes):
    return TrainSettings.parse({"epochs": 2, "device": "cpu"} | changes)
