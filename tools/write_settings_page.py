"""Write docs/settings.md from the settings models. Run it after changing one; a test checks."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from pydantic.fields import FieldInfo

from polyhpc.cards.exports.settings import ExportSettings
from polyhpc.cards.settings import CardSettings, FitSettings, LoopSettings, Mounting
from polyhpc.core.case import CONDITION_MODELS, VoxelSize
from polyhpc.core.material import Material, Solid
from polyhpc.core.numerics import Hardware
from polyhpc.execution.cluster import ClusterSettings, SchedulerOptions
from polyhpc.learn.settings import ExplainSettings, PredictSettings, TrainSettings
from polyhpc.support.settings import Settings
from polyhpc.workflows.campaign.config import Campaign, GeneratedSeries, Learning, Structures
from polyhpc.workflows.datasheet_settings import CardUse, DatasheetSettings
from polyhpc.workflows.design_settings import DesignSettings

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"

INTRODUCTION = """\
# Settings

<!-- Written by tools/write_settings_page.py from the settings models. Edit those, then run it. -->

A key is the same in YAML and in [Python](python.md), and its flag takes dashes:
`stress_mpa` is `--stress-mpa`.

| in YAML or a flag | is read as |
|---|---|
| `Stiffness: Uniform` | `stiffness: uniform`; keys and choices match in any letter case |
| `8e5`, `010` | 800000 and 10 |
| `12:00:00`, `2026-01-31` | text |
| `2,150`, `0,50`, `[62,5]`, `[1000, 62.5]` | lists of two numbers; a comma always separates |
| `1,000`, `[0,05]` | a question, since a part has a leading zero |
| an unknown or repeated key | an error that names it |
"""

SECTIONS: list[tuple[Any, ...]] = [
    ("Campaign", "The top level of the file that `launch-campaign` takes.", Campaign),
    (
        "Structures",
        "A campaign's `structures`, and flags wherever a [file](structures.md) is read.",
        Structures,
    ),
    (
        "Generator",
        "A campaign's `structures.generate`; all but `count` are also flags of `generate`.",
        GeneratedSeries,
    ),
    (
        "Solver",
        "A campaign's `solver`, and flags of `simulate` ([physics](physics.md)).",
        VoxelSize,
        *CONDITION_MODELS,
        Hardware,
    ),
    ("Material", "The file that `material` names. Its `base` gives what it leaves out.", Material),
    ("Solid", "Or that of a solid which is not magnetic.", Solid),
    ("Data sheet", "Flags of `datasheet` ([real rods](domains.md)).", DatasheetSettings, CardUse),
    (
        "Card",
        "Flags of `card`, `fit`, `loop` and `export` ([the card](card.md)).",
        CardSettings,
        FitSettings,
        LoopSettings,
        Mounting,
        ExportSettings,
    ),
    ("Cluster", "A campaign's `cluster` ([clusters](clusters.md)).", ClusterSettings),
    ("Scheduler", "A campaign's `cluster.scheduler_options`.", SchedulerOptions),
    ("Learning", "A campaign's `learn` ([until it is good enough](rounds.md)).", Learning),
    ("Training", "The file that `train --config` takes ([learning](learning.md)).", TrainSettings),
    ("Predicting", "Flags of `predict`.", PredictSettings),
    ("Design", "Flags of `design` ([a better texture](design.md)).", DesignSettings),
    ("Explaining", "Flags of `explain`; `field_kA_m` is `--field`.", ExplainSettings),
]

_WORDS = {"string": "text", "boolean": "true/false", "object": "section"}
# A flag's help ends with a default that is no plain value. Here it goes to its own column.
_DEFAULT_IN_WORDS = re.compile(r"(.+)[.;] [Bb]y default,? (.+)\.")
_BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def page() -> str:
    lines = [INTRODUCTION]
    first_said: dict[str, tuple[str, str]] = {}
    for title, use, *models in SECTIONS:
        lines += [
            f"## {title}\n",
            f"{use}\n",
            "| key | takes | default | meaning |",
            "|---|---|---|---|",
        ]
        lines += dict.fromkeys(row for model in models for row in _rows(model, title, first_said))
        lines.append("")
    return "\n".join(lines)


def _rows(
    model: type[Settings], section: str, first_said: dict[str, tuple[str, str]]
) -> Iterator[str]:
    """`first_said` gathers each key's first section and meaning. A long one is not repeated."""
    schemas, required = model.model_json_schema()["properties"], _required(model)
    for name, field in model.model_fields.items():
        meaning = (field.description or "").replace("|", r"\|")
        default = _default(name, field, required)
        if not default and (in_words := _DEFAULT_IN_WORDS.fullmatch(meaning)):
            meaning, default = f"{in_words[1]}.", in_words[2]
        earlier, said = first_said.setdefault(name, (section, meaning))
        if earlier != section and meaning == said and len(said.split()) > 4:
            meaning = f"As in {earlier}."
        yield f"| `{name}` | {_values(schemas[name])} | {default} | {meaning} |"


def _required(model: type[Settings]) -> set[str]:
    """Asks the model, since some fill in defaults that depend on other keys."""
    try:
        model.model_validate({})
    except ValueError as error:
        return {fault["loc"][0] for fault in error.errors() if fault["type"] == "missing"}
    return set()


def _values(schema: dict[str, Any], plural: bool = False) -> str:
    if "anyOf" in schema:
        each = (_values(one, plural) for one in schema["anyOf"] if one.get("type") != "null")
        return " or ".join(dict.fromkeys(each))
    if "enum" in schema:
        return ", ".join(f"`{choice}`" for choice in schema["enum"])
    if schema.get("format") == "path":
        return "path"
    if items := schema.get("prefixItems"):
        return f"{len(items)} {_values(items[0], plural=True)}"
    kind = schema.get("type", "object")
    if kind == "array":
        return _values(schema["items"], plural=True)
    word = _WORDS.get(kind, kind) + "s" * plural
    limits = _limits(schema)
    # Limits alone say that it is a number.
    return limits if limits and word == "number" else f"{word} {limits}".strip()


def _limits(schema: dict[str, Any]) -> str:
    low, high = schema.get("minimum"), schema.get("maximum")
    if low is not None and high is not None:
        return f"±{high:,.10g}" if low == -high else f"{low:,.10g}–{high:,.10g}"
    signs = (f"{sign} {schema[key]:,.10g}" for key, sign in _BOUNDS.items() if key in schema)
    return ", ".join(signs)


def _default(name: str, field: FieldInfo, required: Collection[str]) -> str:
    match field.default:
        case _ if name in required:
            return "required"
        case bool(value):
            return f"`{str(value).lower()}`"
        case str(value):
            return f"`{value}`"
        case int(value) | float(value):
            return f"{value:g}"
        case tuple(values):
            return ", ".join(f"{value:g}" for value in values)
    return ""


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
