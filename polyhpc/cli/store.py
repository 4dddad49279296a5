"""`status`, `verify`, `compact`, `import` and `remove`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyhpc.cli.common import Json, Store, Where, print_json, print_some
from polyhpc.cli.flags import READ_OPTIONS, VOXEL_SIZE, parsed, typed_keys, with_flags
from polyhpc.cli.scores import rounds_in_words
from polyhpc.errors import InputError, PolyhpcError

if TYPE_CHECKING:
    from polyhpc.store.importers.labelled import Imported
    from polyhpc.store.removal import Removal

commands = typer.Typer()

MOST_GROUPS = 100


@commands.command(epilog="Example: polyhpc status runs/example")
def status(store: Store, as_json: Json = False) -> None:
    """Count a store's structures and labels, by their conditions; list its failures and rounds."""
    from polyhpc.learn.rounds.record import Record
    from polyhpc.store.status import status

    facts = status(store)
    facts["learning"] = [record.as_json() for record in Record.left_in(store)]
    if as_json:
        print_json(facts)
    else:
        _print_status(facts)
    _refuse_damage(facts["damaged"])


@commands.command(epilog="Example: polyhpc verify runs/example")
def verify(store: Store, as_json: Json = False) -> None:
    """Check every byte of a store against its checksums, and name the damaged shards."""
    from polyhpc.store.status import status

    facts = status(store, thorough=True)
    if as_json:
        print_json({key: facts[key] for key in ("store", "shards", "labels", "damaged", "lost")})
    else:
        state = "remain" if facts["lost"] else "are intact"
        print(f"{store}: {facts['shards']} shards {state}, with {facts['labels']} labels")
        _print_damage(facts)
    _refuse_damage(facts["damaged"])
    if lost := facts["lost"]:
        raise PolyhpcError(
            f"{store}: has lost {sum(len(curve['fields_kA_m']) for curve in lost)} imported "
            f"labels with {lost[0]['shard']}, and no launch can remake them. Import their table "
            "again, or restore the shard from a backup. To give them up, delete that file."
        )


@commands.command(epilog="Example: polyhpc compact runs/example")
def compact(store: Store) -> None:
    """Merge a store's small shards. It is safe while campaigns write and others read."""
    from polyhpc.store.compaction import compact

    before, after = compact(store)
    print(f"{store}: {len(before)} shards before, {len(after)} now")
    _refuse_damage([str(shard.path) for shard in after if shard.suspect])


@commands.command(
    "import",
    cls=with_flags(VOXEL_SIZE, READ_OPTIONS),
    epilog="Example: polyhpc import measurements.csv runs/measured --cell-nm 500",
)
def import_labels(
    context: typer.Context,
    source: Annotated[
        Path,
        typer.Argument(
            metavar="TABLE_OR_FOLDER",
            help="A CSV or .xlsx file with the columns structure (a file), field_kA_m, any of "
            "strain, stroke, polarisation_T and flux_density_T, and for a preload stress_mpa; or "
            "a folder of "
            "structure-N/{feature,neighbor,property}.txt.",
        ),
    ],
    store: Store,
    replace: Annotated[
        bool,
        typer.Option("--replace", help="Replace the store's curves with the table's."),
    ] = False,
    column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=HEADING",
            help="Name a column by its heading or number, as in field_Oe=3; may be repeated.",
        ),
    ] = None,
    as_json: Json = False,
) -> None:
    """Put your own measurements, or a data set in the layout of Dai et al., in a store."""
    from polyhpc.core.case import VoxelSize
    from polyhpc.store.importers.graph_tables import import_graph_tables
    from polyhpc.store.importers.measured import import_measurements
    from polyhpc.structure.read_options import ReadOptions

    options = parsed(context, ReadOptions)
    cell = parsed(context, VoxelSize).edges_nm
    if not source.is_dir():
        imported = import_measurements(source, store, cell, options, replace, column or ())
    elif column:
        raise InputError(f"{source}: graph tables have fixed columns; drop --column.")
    elif typed_keys(context, VoxelSize, ReadOptions).keys() - {"degrees"}:
        raise InputError(f"{source}: graph tables have no voxels; drop the flags that need them.")
    else:
        imported = import_graph_tables(source, store, options.degrees, replace)
    _print_imported(imported, store, as_json)


def _print_imported(imported: "Imported", store: Path, as_json: bool) -> None:
    from polyhpc.core.display import display

    for note in imported.notes:
        print(f"polyhpc: {note}", file=sys.stderr)
    if as_json:
        facts = vars(imported).copy()
        print_json(facts.pop("ranges") | facts)
        return
    ranges = [
        f"{name} from {display(name).text(low)} to {display(name).with_unit(high)}"
        for name, (low, high) in imported.ranges.items()
    ]
    low_field, high_field = imported.fields_kA_m
    print(
        f"{store}: {imported.structures} structures, {imported.grains} grains, "
        f"{imported.labels} labels ({imported.new_labels} new)\n"
        f"fields from {low_field:g} to {high_field:g} kA/m, {', '.join(ranges)}"
    )
    if any(imported.stress_mpa):
        print(f"preloads of {_abridged(imported.stress_mpa)} MPa, negative in compression")


@commands.command(epilog="Example: polyhpc remove runs/example --structure rod-1 --yes")
def remove(
    store: Store,
    structure: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only this structure's cases; may be repeated."),
    ] = None,
    where: Where = None,
    superseded: Annotated[
        bool, typer.Option("--superseded", help="Only the labels that newer ones have replaced.")
    ] = False,
    failed: Annotated[
        bool, typer.Option("--failed", help="Every record of a failed case, and no label.")
    ] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Remove them. This cannot be undone.")] = False,
    as_json: Json = False,
) -> None:
    """Say which cases would be taken out of a store; with --yes, take them out."""
    from polyhpc.store.removal import Removal

    clauses = [*(where or ()), *(f"structure={name}" for name in structure or ())]
    removal = Removal.choose(store, clauses, superseded, failed)
    if as_json:
        print_json(vars(removal) | {"store": str(store), "removed": yes})
    else:
        _print_removal(removal, yes)
    if yes:
        removal.carry_out()


def _print_removal(removal: "Removal", yes: bool) -> None:
    names = removal.structures
    print(
        f"{removal.store}: {'removing' if yes else 'would remove'} {removal.labels} labels, in "
        f"{len(removal.cases)} cases of {len(names)} structures, and {len(removal.failures)} "
        "records of failure"
    )
    for group in removal.groups:
        print(f"of {group}")
    print_some([f"  {name}" for name in names])
    if removal.partly_chosen:
        print(
            f"{removal.partly_chosen} cases stay, because a case goes whole and only some of their "
            "labels were chosen. To drop a label, remove its structure and then add the rest again."
        )
    if not yes and (removal.cases or removal.failures):
        print("Nothing has been changed. To remove them, add --yes.")
    sys.stdout.flush()


def _abridged(numbers: list[float]) -> str:
    words = [f"{number:g}" for number in numbers]
    return ", ".join(words if len(words) <= 12 else [*words[:3], "…", *words[-3:]])


def _print_groups(groups: list[dict[str, Any]]) -> None:
    """A table of the main conditions, and of any others that tell the groups apart."""
    from polyhpc.store.conditions import MAIN_COLUMNS
    from polyhpc.support.settings import shown

    # The method and the material's name stand for the keys that come with them.
    kinds = [(one["method"], str(one["material"]).removesuffix(" (modified)")) for one in groups]
    counts = ("structures", "labels")
    others = [
        key
        for key in groups[0]
        if key not in (*MAIN_COLUMNS, *counts, "fields_kA_m")
        and len(set(zip(kinds, (group[key] for group in groups), strict=True))) > len(set(kinds))
    ]
    keys = [*MAIN_COLUMNS, *others, *counts]
    rows = [["-" if group[key] is None else shown(group[key]) for key in keys] for group in groups]
    widths = [max(map(len, column)) for column in zip(keys, *rows, strict=True)]
    heading, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in [keys, *rows])
    print(f"\n{heading}")
    print_some(lines, MOST_GROUPS)


def _print_status(facts: dict[str, Any]) -> None:
    superseded = facts["superseded"]
    lines = {
        "store": facts["store"],
        "structures": facts["structures"],
        "grains": facts["grains"],
        "labels": facts["labels"],
        "fields, kA/m": _abridged(facts["fields_kA_m"]),
        "unconverged": facts["unconverged"],
        "superseded": f"{superseded} (`polyhpc remove STORE --superseded`)" if superseded else "",
        "failed": facts["failed"],
        "shards": f"{facts['shards']} ({facts['bytes'] / 1e6:.1f} MB)",
    }
    for label, value in lines.items():
        if value != "":
            print(f"{label:<14}{value}")
    if facts["groups"]:
        _print_groups(facts["groups"])
    for saved in facts["learning"]:
        print(f"\nlearning into {saved['run']}", *rounds_in_words(saved), sep="\n")
    _print_damage(facts)
    print_some([_failure_line(**failure) for failure in facts["failures"]])
    if facts["failed"]:
        print("To run these again: polyhpc launch-campaign CONFIG --retry-failed")


def _failure_line(structure: str, swept: str, attempts: int, reason: str, **_: Any) -> str:
    name = f"{structure} at {swept}" if swept else structure
    return f"failed: {name} (attempts: {attempts}): {' '.join(reason.split())}"


def _print_damage(facts: dict[str, Any]) -> None:
    for path in facts["damaged"]:
        print(f"damaged: {path}")
    for path in facts["set_aside"]:
        print(f"set aside as damaged: {path}")
    if facts["set_aside"] and not facts["lost"]:
        print("If an earlier release imported measurements into this store, import them again.")
    lost = "lost: the measurements of {structure} at {stress_mpa:g} MPa and {0} kA/m"
    print_some([lost.format(_abridged(one["fields_kA_m"]), **one) for one in facts["lost"]])


def _refuse_damage(damaged: list[str]) -> None:
    from polyhpc.store.shard import ShardDamaged

    if damaged:
        raise ShardDamaged(damaged[0])
