"""Where a campaign's structures come from. The driver names them; workers make or read them."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from polyhpc.campaign.config import Campaign, GeneratedSeries
from polyhpc.campaign.progress import note
from polyhpc.errors import InputError
from polyhpc.limits import check_cases
from polyhpc.solver.problem import Problem
from polyhpc.store.identity import content_id, digest
from polyhpc.structure.formats import read_grain_map, read_structure
from polyhpc.structure.generator import GENERATOR_REVISION, generate, generated_name
from polyhpc.structure.microstructure import Microstructure, voxel_edges
from polyhpc.structure.solvable import to_structure
from polyhpc.structure.units import NO_SIZE


class Source(NamedTuple):
    """One structure: its place in the generated series, or its file."""

    structure_id: str
    origin: int | Path

    def name(self, campaign: Campaign) -> str:
        if isinstance(self.origin, Path):
            return str(self.origin)
        return generated_name(campaign.seed, self.origin)

    def load(self, campaign: Campaign) -> Microstructure:
        if isinstance(self.origin, int):
            assert campaign.structures.generate
            return generate(campaign.structures.generate, campaign.seed, self.origin)
        # The driver gave this file's notes when it surveyed it, so a worker gives none.
        options = campaign.structures
        structure = to_structure(read_grain_map(self.origin, options), options)
        if content_id(structure) != self.structure_id:
            raise InputError(f"{self.origin}: has changed since the launch; launch again.")
        return structure


@dataclass(frozen=True)
class Survey:
    sources: list[Source]
    problems: dict[str, Problem]
    """One for each shape of grid, under the name of a structure that has it."""


def survey(campaign: Campaign, share: slice) -> Survey:
    """Every file is read now, so that a bad one stops the campaign before any work."""
    if series := campaign.structures.generate:
        return _survey_series(campaign, series, share)
    sources: dict[str, Source] = {}
    shapes: dict[tuple[int, int, int], tuple[str, Problem]] = {}
    for path in _matching_files(campaign.structures.files or ())[share]:
        structure = read_structure(path, campaign.structures)
        if structure.cell_nm is None and campaign.solver.cell_nm is None:
            raise InputError(f"{path}: {NO_SIZE}; set solver.cell_nm.")
        shapes[structure.shape] = str(path), Problem.of(structure, campaign.solver)
        structure_id = content_id(structure)
        first = sources.setdefault(structure_id, Source(structure_id, path))
        if first.origin != path:
            note(f"{path} holds the same structure as {first.origin}, and is solved as that")
    return Survey(list(sources.values()), dict(shapes.values()))


def _survey_series(campaign: Campaign, series: GeneratedSeries, share: slice) -> Survey:
    settings = series.model_dump(mode="json", exclude={"count"}, exclude_none=True)
    recipe = digest([GENERATOR_REVISION, campaign.seed, settings])
    sources = [Source(digest([recipe, index]), index) for index in range(series.count)[share]]
    name = "structures.generate.grid"
    problem = Problem(series.grid, voxel_edges(series.cell_nm, name), campaign.solver)
    return Survey(sources, {name: problem})


def _matching_files(patterns: Sequence[str]) -> list[Path]:
    paths: set[Path] = set()
    for pattern in (Path(text).expanduser() for text in patterns):
        # Path.glob takes no absolute pattern. A name such as scan[1].vti means that file.
        found = [pattern] if pattern.exists() else glob.glob(str(pattern), recursive=True)  # noqa: PTH207
        if not found:
            raise InputError(
                f"structures.files: no file matches {pattern}; paths start from {Path.cwd()}."
            )
        paths.update(map(Path, found))
    check_cases(len(paths), "structures.files")
    return sorted(paths)
