"""Small cases with made-up labels, for tests of the store that have no need of the solver."""

import csv
from dataclasses import replace

import numpy as np

from polyhpc.core.case import Conditions
from polyhpc.core.quantities import ENERGY_TERMS, Result
from polyhpc.store.folder import StoreFolder
from polyhpc.store.records import SolvedCase, StoredStructure
from polyhpc.store.schema import read_catalogue
from polyhpc.store.writer import Writer
from polyhpc.structure.microstructure import Microstructure
from tests.support import command

FIELDS = (1000.0, 600.0, 200.0)


def structure(number, name=None, grains=5):
    rng = np.random.default_rng(number)
    grain_ids = rng.permutation(np.arange(60, dtype=np.int32) % grains).reshape(3, 4, 5)
    euler = rng.uniform(0, np.pi, (grains, 3))
    return Microstructure(grain_ids, euler, (2.0, 3.0, 4.0), name=name or f"s-{number}")


def label(number, field):
    return 1e-7 * field + 1e-9 * number


def result(number, field, grains, converged=True):
    values = {
        "field_kA_m": field,
        "lambda_eff": label(number, field),
        "lambda_along_field": 2e-4,
        "converged": converged,
        "evaluations": 12,
        "seconds": np.random.default_rng().random(),
        "torque": 5e-5,
        "mean_m": (0.9, 0.1, 0.2),
        "mean_strain": (1e-6, 2e-6, 3e-6, 4e-6, 5e-6, 6e-6),
        "mean_stress_mpa": (1.0, 2.0, 3.0, 4.0, 5.0, 6.0),
        "energies_J_m3": {term: 10.0 * i for i, term in enumerate(ENERGY_TERMS)},
    }
    return Result(values, label(number, field) + 1e-6 * np.arange(grains))


def case(number, fields=FIELDS, unconverged=(), name=None, origin="", cell_nm=None, **keys):
    """`keys` are those of its conditions."""
    made = structure(number, name, grains=3 + number % 4)
    made = replace(made, texture=("random", "fibre")[number % 2])
    packed = StoredStructure.pack(made.resized(cell_nm), made.content_id(), origin)
    conditions = Conditions.parse({"fields_kA_m": fields} | keys)
    path = conditions.load.path_kA_m
    results = [result(number, field, made.grains, field not in unconverged) for field in path]
    return SolvedCase.of(packed, conditions, results)


def write(store, *shards):
    """Each argument is the cases of one shard, or their numbers."""
    with Writer(store) as writer:
        for shard in shards:
            for item in shard:
                writer.add(case(item) if isinstance(item, int) else item)
            writer.flush()
    return store


def exported(store, *flags):
    output = store.with_suffix(".csv")
    command("export", store, "-o", output, *flags)
    with output.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def shard_of(store, number):
    """The file that holds a case."""
    held, _ = StoreFolder(store).survey(read_catalogue)
    name = f"s-{number}".encode()
    [path] = [shard.path for shard, one in held.items() if name in one.cases["structure"]]
    return path
