"""`train`, `predict` and `explain`."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyhpc.cli.common import (
    DEFAULT_FIELDS,
    CellNm,
    Fields,
    Json,
    Store,
    given,
    numbers,
    print_json,
)
from polyhpc.cli.structure import (
    DamaskMaterial,
    Degrees,
    FillUnassigned,
    Phase,
    TesrConvention,
    read_options,
)

if TYPE_CHECKING:
    from polyhpc.learn.settings import TrainSettings

commands = typer.Typer()

Run = Annotated[
    str, typer.Argument(metavar="RUN", help="A folder that `train` wrote, or terfenol-d.")
]
ModelName = Annotated[
    str | None, typer.Option("--model", help="grain (the default), or the paper's GCN: paper.")
]
SplitBy = Annotated[
    str | None, typer.Option("--split", help="structure (the default), or the paper's: point.")
]
Epochs = Annotated[int | None, typer.Option("--epochs", help="By default 100, or 2000 for paper.")]
Config = Annotated[
    Path | None, typer.Option("--config", help="A YAML file of training settings; flags win.")
]
DropNegative = Annotated[
    bool, typer.Option("--drop-negative", help="Leave out negative labels, as the paper does.")
]
Restart = Annotated[
    bool, typer.Option("--restart", help="Discard what an earlier training left in the folder.")
]
Device = Annotated[
    str | None, typer.Option("--device", help="cpu or cuda. By default a GPU where there is one.")
]


def train_settings(config: Path | None, **flags: Any) -> "TrainSettings":
    from polyhpc.learn.settings import TrainSettings

    return TrainSettings.from_file_and_flags(config, given(**flags))


@commands.command(epilog="Example: polyhpc train runs/paper -o runs/model")
def train(
    store: Store,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RUN", help="The run's folder.")
    ],
    model: ModelName = None,
    split: SplitBy = None,
    epochs: Epochs = None,
    config: Config = None,
    start_from: Annotated[
        str | None, typer.Option(metavar="RUN", help="Fine-tune this run, or terfenol-d.")
    ] = None,
    hold_out: Annotated[
        str | None, typer.Option(help="Test on a whole texture: random, fibre or component.")
    ] = None,
    no_edges: Annotated[bool, typer.Option("--no-edges", help="Hide the contacts.")] = False,
    no_intervals: Annotated[
        bool, typer.Option("--no-intervals", help="Skip calibration, two thirds of the time.")
    ] = False,
    drop_negative: DropNegative = False,
    seed: Annotated[int | None, typer.Option(help="For weights and shuffling.")] = None,
    device: Device = None,
    restart: Restart = False,
    as_json: Json = False,
) -> None:
    """Train a model, alone or under torchrun or srun. Run it again to resume."""
    settings = train_settings(
        config,
        model=model,
        split=split,
        epochs=epochs,
        start_from=start_from,
        hold_out=hold_out,
        edges=False if no_edges else None,
        intervals=False if no_intervals else None,
        drop_negative=drop_negative or None,
        seed=seed,
        device=device,
    )
    from polyhpc.learn import train as training
    from polyhpc.learn.ranks import launched_ranks

    with launched_ranks(settings.device, output) as ranks:
        metrics = training.train(store, output, settings, restart, ranks)
    if ranks.leads and as_json:
        print_json(metrics)
    elif ranks.leads:
        counts = metrics["points"]["test"], metrics["structures"]["test"]
        print("{}: tested on {} labels of {} structures".format(output, *counts))
        print_scores(metrics, settings.split)
        print_interval_notes(metrics)


def print_scores(metrics: Mapping[str, Any], split: str) -> None:
    from polyhpc.learn.scores import baseline_warning

    print(f"{'':<20}{'MARE':>8}{'MAE/ppm':>10}{'R²':>9}")
    for name, row in {"model": metrics, **metrics["baselines"]}.items():
        mare, r2 = shown(row["test_mare"], ".2%"), shown(row["test_r2"], ".4f")
        print(f"{name.replace('_', ' '):<20}{mare:>8}{1e6 * row['test_mae']:>10.1f}{r2:>9}")
    if warning := baseline_warning(metrics):
        print(warning)
    if metrics["test_coverage_90"] is not None:
        print(f"90% intervals hold {metrics['test_coverage_90']:.0%} of the test labels.")
    if split == "point":
        print("Split by point, the test structures were seen in training; new ones fare worse.")


def print_interval_notes(metrics: Mapping[str, Any]) -> None:
    from polyhpc.learn.model_file import interval_note

    if note := interval_note(metrics):
        print(note)


def shown(value: float | None, style: str) -> str:
    return "-" if value is None else format(value, style)


@commands.command(epilog="Example: polyhpc predict terfenol-d rod.npz --fields 1000,800")
def predict(
    run: Run,
    structures: Annotated[
        list[Path], typer.Argument(metavar="STRUCTURE...", help=".npz, .dream3d, .vti or .tesr.")
    ],
    fields: Fields = DEFAULT_FIELDS,
    cell_nm: CellNm = None,
    as_json: Json = False,
    phase: Phase = None,
    fill_unassigned: FillUnassigned = False,
    degrees: Degrees = False,
    damask_material: DamaskMaterial = None,
    tesr_convention: TesrConvention = None,
) -> None:
    """Predict λeff with a 90% interval, and flag what is outside the model's training."""
    fields_kA_m = numbers(fields, "--fields")
    options = read_options(phase, fill_unassigned, degrees, damask_material, tesr_convention)
    from polyhpc.learn import predict as prediction
    from polyhpc.structure.formats import read_structure

    read = (read_structure(path, options) for path in structures)
    table = prediction.predict(run, read, fields_kA_m, cell_nm)
    rows = table.astype(object).where(table.notna(), None).to_dict("records")
    if as_json:
        for row in rows:
            print_json(row)
        return
    width = max(len("structure"), *(len(row["structure"]) for row in rows))
    print(f"{'structure':<{width}}  field/(kA/m)  λeff/ppm  ± (90%)")
    for row in rows:
        line = f"{row['structure']:<{width}}{row['field_kA_m']:>14g}"
        half_width_ppm = row["uncertainty"] and 1e6 * row["uncertainty"]
        line += f"{1e6 * row['lambda_eff']:>10.1f}{shown(half_width_ppm, '.1f'):>9}"
        print(line + ("  outside the trained range" if row["outside"] else ""))
    for name, phrase in dict.fromkeys((r["structure"], p) for r in rows for p in r["outside"]):
        print(f"{name}: {phrase}")
    for reason, without in table.groupby("no_interval")["field_kA_m"]:
        listed = ", ".join(f"{field:g}" for field in without.unique())
        where = "" if len(without) == len(table) else f" at {listed} kA/m"
        print(f"No interval{where}: {reason}.")


@commands.command(epilog="Example: polyhpc explain runs/model runs/paper -o attributions.h5")
def explain(
    run: Run,
    store: Store,
    output: Annotated[Path, typer.Option("--output", "-o", help="The HDF5 file to write.")],
    baseline: Annotated[
        str | None, typer.Option(help="size (the default, as in the paper) or orientation.")
    ] = None,
    field: Annotated[
        float | None, typer.Option(help="In kA/m. By default each structure's highest.")
    ] = None,
    structure: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this one; may be repeated.")
    ] = None,
    limit: Annotated[int | None, typer.Option(help="At most this many structures.")] = None,
    steps: Annotated[int | None, typer.Option(help="To begin with; doubled as needed.")] = None,
    device: Device = None,
    as_json: Json = False,
) -> None:
    """Share each prediction among the grains by integrated gradients, on one rank or many."""
    from polyhpc.learn.settings import ExplainSettings

    flags = given(baseline=baseline, field_kA_m=field, limit=limit, steps=steps, device=device)
    settings = ExplainSettings.parse(flags | {"structures": structure or None})
    from polyhpc.learn import explain as explanation
    from polyhpc.learn.ranks import launched_ranks

    with launched_ranks(settings.device, output) as ranks:
        summary = explanation.explain(run, store, output, settings, ranks)
    if ranks.leads and as_json:
        print_json(summary)
    elif ranks.leads:
        print(
            f"{output}: {summary['structures']} structures, from the {settings.baseline} baseline"
        )
        errors = summary["median_completeness_error"], summary["max_completeness_error"]
        print("completeness error: median {:.3%}, largest {:.3%}".format(*errors))
        levels = ", ".join(f"{name} {value:.2f}" for name, value in summary["size_r2"].items())
        print(f"R² of size against |attribution|: {levels or 'none, as all sizes are equal'}")
