"""Small tables of measurements, and what a store holds after importing one."""

import pytest

from polyhpc.errors import InputError
from polyhpc.store.importers.measured import import_measurements
from polyhpc.store.reader import open_store
from polyhpc.structure.formats.npz import write_npz
from tests.store.cases import structure

CSV = "structure,field_kA_m,lambda_eff\na.npz,200,-0.00012\na.npz,1000,0.00061\nb.npz,62.5,0.0004\n"
MEASURED = [("a", 1000, 0.00061), ("a", 200, -0.00012), ("b", 62.5, 0.0004)]


def rows(store):
    """Each label's structure, field and strain, of whichever kind."""
    labels = open_store(store).labels
    strains = labels.reindex(columns=["lambda_eff", "stroke", "strain_xx"]).max(axis="columns")
    return list(zip(labels["structure"], labels["field_kA_m"], strains, strict=True))


def save_csv(folder, text, encoding="utf-8"):
    """Write a table, with the structures a.npz and b.npz beside it."""
    save_structures(folder)
    (folder / "labels.csv").write_bytes(text.encode(encoding))
    return folder / "labels.csv"


def save_structures(folder):
    for number, name in enumerate("ab"):
        write_npz(folder / f"{name}.npz", structure(number))


def imported(table):
    import_measurements(table, table.with_name("store"))
    return rows(table.with_name("store"))


def refusal(table):
    """The message, which must name the file and leave no store behind."""
    with pytest.raises(InputError, match=table.name) as caught:
        imported(table)
    assert not table.with_name("store").exists()
    return str(caught.value)
