"""`generate` and `inspect`, and the flags of every command that reads a structure file."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from polyhpc.cli.common import Json, flag, given, print_json
from polyhpc.errors import InputError
from polyhpc.files import require_writable
from polyhpc.structure.units import sides_text

if TYPE_CHECKING:
    from polyhpc.structure.settings import ReadOptions

commands = typer.Typer()

StructureFile = Annotated[
    Path, typer.Argument(metavar="STRUCTURE", help="A .npz, .dream3d, .vti or .tesr file.")
]
Phase = Annotated[
    str | None,
    typer.Option("--phase", help="The phase to solve as the cubic material, or `all` of them."),
]
FillUnassigned = Annotated[
    bool,
    typer.Option(
        "--fill-unassigned", help="Give unassigned voxels, up to half, to the nearest grain."
    ),
]
Degrees = Annotated[bool, typer.Option("--degrees", help="The file's Euler angles are in degrees.")]
DamaskMaterial = Annotated[
    Path | None,
    typer.Option(
        "--damask-material", help="A .vti file's material YAML, if not the one beside it."
    ),
]
TesrConvention = Annotated[
    str | None,
    typer.Option("--tesr-convention", help="active or passive, whatever the .tesr file says."),
]


def read_options(
    phase: str | None,
    fill_unassigned: bool,
    degrees: bool,
    damask_material: Path | None,
    tesr_convention: str | None,
) -> "ReadOptions":
    from polyhpc.structure.settings import ReadOptions

    return ReadOptions.parse(
        {
            "phase": phase,
            "fill_unassigned": fill_unassigned,
            "degrees": degrees,
            "damask_material": damask_material,
            "tesr_convention": tesr_convention,
        }
    )


@commands.command(
    epilog="Example: polyhpc generate -o rod.npz --grains 200 --texture fibre --seed 1"
)
def generate(
    output: Annotated[Path, typer.Option("--output", "-o", help="The .npz file to write.")],
    grid: Annotated[str | None, flag("Voxels along x,y,z, or one number.", "64")] = None,
    grains: Annotated[str | None, flag("A number, or a range to draw from.", "12,297")] = None,
    texture: Annotated[str | None, flag("random, fibre, component or mixed.", "random")] = None,
    seed: Annotated[int, typer.Option(help="The same seed gives the same structure.")] = 1,
    index: Annotated[int, typer.Option(help="Which structure of the seed's series.")] = 0,
    cell_nm: Annotated[str | None, flag("Voxel edges x,y,z, or one number.", "2")] = None,
    spread_deg: Annotated[float | None, flag("Rms angle from the ideal texture.", "10")] = None,
    fibre_direction: Annotated[str | None, flag("Crystal direction of a fibre.", "1,1,2")] = None,
    fibre_axis: Annotated[str | None, flag("Its axis: x, y, z or a vector.", "x")] = None,
    component_deg: Annotated[str | None, flag("Bunge angles of a component.", "0,0,0")] = None,
    size_spread: Annotated[float | None, flag("σ of ln(grain diameter).", "0.25")] = None,
    elongation: Annotated[float | None, flag("Grain length over width.", "1")] = None,
    elongation_axis: Annotated[str | None, flag("The axis of that length.", "x")] = None,
) -> None:
    """Make one periodic microstructure."""
    from polyhpc.structure import generator
    from polyhpc.structure.formats.npz import write_npz
    from polyhpc.structure.settings import GeneratorSettings

    flags = given(
        grid=grid,
        grains=grains,
        texture=texture,
        cell_nm=cell_nm,
        spread_deg=spread_deg,
        fibre_direction=fibre_direction,
        fibre_axis=fibre_axis,
        component_deg=component_deg,
        size_spread=size_spread,
        elongation=elongation,
        elongation_axis=elongation_axis,
    )
    settings = GeneratorSettings.parse(flags)
    if output.suffix.casefold() != ".npz":
        raise InputError(f"{output}: generate writes .npz files; end the name so.")
    require_writable(output)
    structure = generator.generate(settings, seed, index)
    write_npz(output, structure)
    print(
        f"{output}: {structure.grains} grains on {sides_text(structure.shape)} voxels, "
        f"{structure.texture} texture"
    )


@commands.command(epilog="Example: polyhpc inspect scan.dream3d --plot scan.png")
def inspect(
    structure: StructureFile,
    as_json: Json = False,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the grains and pole figures in this .png or .pdf.")
    ] = None,
    phase: Phase = None,
    fill_unassigned: FillUnassigned = False,
    degrees: Degrees = False,
    damask_material: DamaskMaterial = None,
    tesr_convention: TesrConvention = None,
) -> None:
    """Describe a structure file, and say whether it can be solved."""
    from polyhpc.structure.formats import prepare, read_grain_map

    options = read_options(phase, fill_unassigned, degrees, damask_material, tesr_convention)
    if plot:
        from polyhpc.report.figures import require_picture
        from polyhpc.report.structure import plot_structure

        require_picture(plot)
    grain_map = read_grain_map(structure, options)
    facts = grain_map.describe()
    try:
        prepare(grain_map, options)
        facts["cannot_solve"] = None
    except InputError as refusal:
        facts["cannot_solve"] = str(refusal).removeprefix(f"{structure}: ")
    if as_json:
        print_json(facts)
    else:
        _print_facts(facts)
    if plot:
        plot_structure(plot, grain_map)


def _print_facts(facts: dict[str, Any]) -> None:
    largest = facts["largest_grain"]
    angles = ", ".join(f"{angle:.4f}" for angle in largest["euler"])
    ready = "yes" if facts["cell_nm"] else "yes, if simulate is given --cell-nm"
    lines = {
        "structure": facts["structure"],
        "shape": f"{sides_text(facts['shape'])} voxels",
        "cell": _cell_text(facts["spacing"], facts["unit"], facts["cell_nm"]),
        "grains": facts["grains"],
        "neighbour pairs": f"{facts['neighbour_pairs']} (periodic)",
        "largest grain": f"id {largest['id']}, {largest['voxels']} voxels, angles {angles} rad",
        "phases": "; ".join(
            f"{name} (lattice {phase['lattice']}, {phase['voxels']} voxels)"
            for name, phase in facts["phases"].items()
        ),
        "unassigned": f"{facts['unassigned_voxels']} voxels",
        "texture": facts["texture"],
        "can be solved": f"no: {facts['cannot_solve']}" if facts["cannot_solve"] else ready,
    }
    for label, value in lines.items():
        if value is not None:
            print(f"{label:<17}{value}")


def _cell_text(spacing: list[float], unit: str | None, cell_nm: list[float] | None) -> str:
    if unit is None:
        return f"{sides_text(spacing)}, in no known unit"
    stated = f"{sides_text(spacing)} {unit}"
    if cell_nm is None:
        return f"{stated}, which is taken as a placeholder"
    return stated if unit == "nm" else f"{sides_text(cell_nm)} nm ({stated} in the file)"
