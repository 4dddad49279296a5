"""`simulate`: one structure through its fields."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from polyhpc.cli.common import DEFAULT_FIELDS, CellNm, Fields, Json, flag, given, numbers
from polyhpc.cli.structure import (
    DamaskMaterial,
    Degrees,
    FillUnassigned,
    Phase,
    StructureFile,
    TesrConvention,
    read_options,
)
from polyhpc.errors import InputError

commands = typer.Typer()


def _file(text: str) -> Any:
    return typer.Option(metavar="FILE", help=text)


class _WithPetscOptions(TyperCommand):
    """Sets `-ts_*` options aside in `context.meta`, so that any other unknown flag is an error."""

    def parse_args(self, context: Any, words: list[str]) -> list[str]:
        others, options, words = [], {}, list(words)
        while words:
            word = words.pop(0)
            if not word.startswith("-ts_"):
                others.append(word)
                continue
            name, _, options[name] = word.partition("=")
            if name == word and words and not re.match(r"-[^\d.]", words[0]):
                options[name] = words.pop(0)
        context.meta["ts"] = options
        return super().parse_args(context, others)


@commands.command(
    cls=_WithPetscOptions, epilog="Example: polyhpc simulate rod.npz --fields 1000,800,600"
)
def simulate(
    context: typer.Context,
    structure: StructureFile,
    fields: Fields = DEFAULT_FIELDS,
    as_json: Json = False,
    cell_nm: CellNm = None,
    material: Annotated[str | None, flag("A built-in name or a YAML file.", "terfenol-d")] = None,
    stiffness: Annotated[str | None, flag("grain or uniform.", "grain")] = None,
    boundary: Annotated[str | None, flag("clamped or free.", "clamped")] = None,
    stress_mpa: Annotated[float | None, flag("Preload along x; compression < 0.", "0")] = None,
    field_direction: Annotated[str | None, flag("x,y,z of a positive field.", "1,0,0")] = None,
    field_order: Annotated[str | None, flag("descending, or given (a loop).", "descending")] = None,
    field_step: Annotated[float | None, flag("relax: longest step / field.", "0.28")] = None,
    method: Annotated[str | None, flag("relax or llg.", "relax")] = None,
    device: Annotated[str | None, flag("cpu or cuda.", "cpu")] = None,
    precision: Annotated[str | None, flag("float32 or float64.", "float32")] = None,
    torque_tolerance: Annotated[float | None, flag("Largest |m × H| / Ms.", "1e-4")] = None,
    max_evaluations: Annotated[int | None, flag("Give up on a step after.", "10000")] = None,
    damping: Annotated[float | None, flag("llg: Gilbert damping α.", "1")] = None,
    duration_ns: Annotated[float | None, flag("llg: time at each field.", "to rest")] = None,
    time_series: Annotated[Path | None, _file("llg: mean m, λ and energies, as .csv.")] = None,
    sample_ns: Annotated[float | None, flag("llg: time between its rows.", "a step")] = None,
    checkpoint: Annotated[Path | None, _file("llg: save to this .h5, and resume from it.")] = None,
    checkpoint_minutes: Annotated[float | None, flag("llg: time between saves.", "5")] = None,
    save_fields: Annotated[Path | None, _file("The last state, as .vtkhdf for ParaView.")] = None,
    every_field: Annotated[
        bool, typer.Option("--every-field", help="Save each field's state, in numbered files.")
    ] = False,
    plot: Annotated[Path | None, _file("Draw λeff against field, and a slice of m.")] = None,
    phase: Phase = None,
    fill_unassigned: FillUnassigned = False,
    degrees: Degrees = False,
    damask_material: DamaskMaterial = None,
    tesr_convention: TesrConvention = None,
) -> None:
    """Find λeff at each field. Under mpiexec or srun, the ranks share the case.

    With --method llg, PETSc's -ts_* options are passed on, with times in ns.
    """
    from polyhpc.cli.solution import Outputs
    from polyhpc.solver import launcher, sweep
    from polyhpc.solver.llg.options import LlgOptions
    from polyhpc.solver.settings import SolverSettings
    from polyhpc.structure.formats import read_structure

    comm = launcher.world()
    with launcher.ending_together(comm):
        flags = given(
            cell_nm=cell_nm,
            material=material,
            stiffness=stiffness,
            boundary=boundary,
            stress_mpa=stress_mpa,
            field_direction=field_direction,
            field_order=field_order,
            field_step=field_step,
            method=method,
            device=device,
            precision=precision,
            torque_tolerance=torque_tolerance,
            max_evaluations=max_evaluations,
            damping=damping,
            duration_ns=duration_ns,
        )
        settings = SolverSettings.parse(flags)
        if damping is not None and settings.method != "llg":
            raise InputError("--damping needs --method llg: relax has no time.")
        if field_step is not None and settings.method == "llg":
            raise InputError("--field-step needs --method relax: llg jumps from field to field.")
        if max_evaluations and duration_ns:
            raise InputError("--max-evaluations does not limit a run with --duration-ns; drop one.")
        llg = LlgOptions.parse(
            given(
                time_series=time_series,
                sample_ns=sample_ns,
                checkpoint=checkpoint,
                checkpoint_minutes=checkpoint_minutes,
                ts=context.meta["ts"],
            )
        )
        fields_kA_m = settings.visiting_order(numbers(fields, "--fields"))
        ranks = sweep.ranks_of(comm)
        outputs = Outputs(ranks, len(fields_kA_m), as_json, save_fields, every_field, plot)
        ranks.from_root(lambda: outputs.check(settings))

        options = read_options(phase, fill_unassigned, degrees, damask_material, tesr_convention)
        read = []
        ranks.from_root(lambda: read.append(read_structure(structure, options)))
        results = sweep.simulate(
            read.pop() if read else None, fields_kA_m, settings, comm, outputs.observe, llg
        )
    if settings.device == "cuda":
        for result in results:
            outputs.show(result)
    if not all(result.converged for result in results):
        if ranks.rank == 0:
            limit = "check the -ts_* options" if duration_ns else "raise --max-evaluations"
            print(f"polyhpc: not every field converged; {limit}.", file=sys.stderr)
        raise typer.Exit(1)
