"""`status`, `verify`, `compact`, `export` and `import`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyhpc.cli.common import CellNm, Json, Store, given, print_json
from polyhpc.cli.structure import (
    DamaskMaterial,
    FillUnassigned,
    Phase,
    TesrConvention,
    read_options,
)
from polyhpc.errors import InputError, PolyhpcError

if TYPE_CHECKING:
    from polyhpc.store.importers.labelled import Imported

commands = typer.Typer()

LISTED_FAILURES = 20


@commands.command(epilog="Example: polyhpc status runs/example")
def status(store: Store, as_json: Json = False) -> None:
    """Count a store's structures and labels, and list its failed cases."""
    from polyhpc.store.status import status

    facts = status(store)
    if as_json:
        print_json(facts)
    else:
        _print_status(facts)
    _refuse_damage(facts["damaged"], store)


@commands.command(epilog="Example: polyhpc verify runs/example")
def verify(store: Store, as_json: Json = False) -> None:
    """Check every byte of a store against its checksums, and name the damaged shards."""
    from polyhpc.store.status import status

    facts = status(store, thorough=True)
    if as_json:
        print_json({key: facts[key] for key in ("store", "shards", "labels", "damaged")})
    else:
        print(f"{store}: {facts['shards']} shards are intact, with {facts['labels']} labels")
        for path in facts["damaged"]:
            print(f"damaged: {path}")
    _refuse_damage(facts["damaged"], store)


@commands.command(epilog="Example: polyhpc compact runs/example")
def compact(store: Store) -> None:
    """Merge a store's small shards. It is safe while campaigns write and others read."""
    from polyhpc.store.compaction import compact

    before, after = compact(store)
    print(f"{store}: {len(before)} shards before, {len(after)} now")
    _refuse_damage([str(shard.path) for shard in after if shard.suspect], store)


@commands.command(epilog="Example: polyhpc export runs/example -o labels.csv")
def export(
    store: Store,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .csv file to write.")],
    run_columns: Annotated[
        bool, typer.Option("--run-columns", help="Add torque, evaluations and seconds.")
    ] = False,
) -> None:
    """Write a store's labels as CSV, a row a label."""
    from polyhpc.store.export import export

    print(f"{output}: {export(store, output, run_columns)} labels")


@commands.command(
    "import", epilog="Example: polyhpc import measurements.csv runs/measured --cell-nm 500"
)
def import_labels(
    source: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE_OR_FOLDER",
            help="A CSV or .xlsx file with the columns structure (a file), field_kA_m and "
            "lambda_eff, or a folder of structure-N/{feature,neighbor,property}.txt.",
        ),
    ],
    store: Store,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite labels that the store has otherwise.")
    ] = False,
    degrees: Annotated[
        bool, typer.Option("--degrees", help="Angles in .txt, .npz or .dream3d files are degrees.")
    ] = False,
    cell_nm: CellNm = None,
    phase: Phase = None,
    fill_unassigned: FillUnassigned = False,
    damask_material: DamaskMaterial = None,
    tesr_convention: TesrConvention = None,
    as_json: Json = False,
) -> None:
    """Put your own measurements, or a data set in the layout of Dai et al., in a store."""
    from polyhpc.solver.settings import SolverSettings
    from polyhpc.store.importers.graph_tables import import_graph_tables
    from polyhpc.store.importers.measured import import_measurements

    options = read_options(phase, fill_unassigned, degrees, damask_material, tesr_convention)
    cell = SolverSettings.parse(given(cell_nm=cell_nm)).cell_nm
    if not source.is_dir():
        imported = import_measurements(source, store, cell, options, replace)
    elif any((cell, phase, fill_unassigned, damask_material, tesr_convention)):
        raise InputError(f"{source}: graph tables have no voxels; drop the flags that need them.")
    else:
        imported = import_graph_tables(source, store, degrees, replace)
    _print_imported(imported, store, as_json)


def _print_imported(imported: "Imported", store: Path, as_json: bool) -> None:
    for path in imported.set_aside:
        print(f"polyhpc: a damaged shard was set aside as {path}", file=sys.stderr)
    if as_json:
        print_json(vars(imported) | {"set_aside": [str(path) for path in imported.set_aside]})
        return
    (low_field, high_field), (low, high) = imported.fields_kA_m, imported.lambda_eff
    print(
        f"{store}: {imported.structures} structures, {imported.grains} grains, "
        f"{imported.labels} labels ({imported.new_labels} new)\n"
        f"fields from {low_field:g} to {high_field:g} kA/m, "
        f"λeff from {1e6 * low:.1f} to {1e6 * high:.1f} ppm"
    )


def _print_status(facts: dict[str, Any]) -> None:
    physics, fields = facts["physics"], [f"{field:g}" for field in facts["fields_kA_m"]]
    if len(fields) > 12:
        fields = [*fields[:3], "…", *fields[-3:]]
    shown = ("source", "method", "stiffness", "boundary", "stress_mpa")
    lines = {
        "store": facts["store"],
        "physics": ", ".join(f"{key} {physics[key]}" for key in shown if physics.get(key)),
        "structures": facts["structures"],
        "grains": facts["grains"],
        "labels": facts["labels"],
        "fields, kA/m": ", ".join(fields),
        "unconverged": facts["unconverged"],
        "failed": facts["failed"],
        "shards": f"{facts['shards']} ({facts['bytes'] / 1e6:.1f} MB)",
    }
    for label, value in lines.items():
        if value != "":
            print(f"{label:<14}{value}")
    for path in facts["damaged"]:
        print(f"damaged: {path}")
    for path in facts["set_aside"]:
        print(f"set aside as damaged: {path}")
    for failure in facts["failures"][:LISTED_FAILURES]:
        reason = " ".join(failure["reason"].split())
        print(f"failed: {failure['structure']} (attempts: {failure['attempts']}): {reason}")
    if facts["failed"] > LISTED_FAILURES:
        print(f"and {facts['failed'] - LISTED_FAILURES} more; --json lists them all")
    if facts["failed"]:
        print("To run these again: polyhpc launch-campaign CONFIG --retry-failed")


def _refuse_damage(damaged: list[str], store: Path) -> None:
    if damaged:
        more = f", and so are {len(damaged) - 1} more" if len(damaged) > 1 else ""
        raise PolyhpcError(
            f"{damaged[0]} is damaged{more}. Restore from a backup, or run the campaign or import "
            f"again, which makes anew what {store} has lost."
        )
