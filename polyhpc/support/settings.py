"""The base of every settings model, and how flags and YAML files become one."""

import difflib
import re
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Self, get_args, get_origin

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError, WithJsonSchema, model_validator

from polyhpc.errors import InputError
from polyhpc.support.text import read_text

_NUMBERS = re.compile(r"[-+−.:\deE,;\s]+")
# A comma always separates. But nobody means a list by 1,000 or 0,05.
_LEADING_ZERO = re.compile(r"\d+,0[\deE]\d*")
_COMMA_FIX = "write decimals with a point and no thousands separator, as in 1000 or 0.05"

TextOrObject = Annotated[Any, WithJsonSchema({"type": "string"})]
"""A name or a path as typed, or from Python the thing itself."""


class Settings(BaseModel):
    """Frozen and typed. Keys and choices match in any letter case; an unknown key is an error."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _match_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if cls.model_config["extra"] != "forbid":
            known = {plain_key(name) for name in cls.model_fields}
            given = {key: value for key, value in given.items() if plain_key(key) in known}
        matched = match_keys(given, cls.model_fields)
        return {name: cls._as_meant(name, value) for name, value in matched.items()}

    @classmethod
    def _as_meant(cls, name: str, value: Any) -> Any:
        annotation = cls.model_fields[name].annotation
        if value is None and isinstance(annotation, type) and issubclass(annotation, Settings):
            return {}
        accepted = list(annotation_parts(annotation))
        is_numeric = int in accepted or float in accepted
        if isinstance(value, bool) and is_numeric:
            raise ValueError(f"{name}: give a number, not {str(value).lower()}")
        if not isinstance(value, str):
            return value
        if is_numeric:
            check_commas(value, name)
        takes_list = {list, tuple} & {get_origin(option) for option in accepted}
        if takes_list and "," in value and _NUMBERS.fullmatch(value):
            return listed(value)
        choices = {choice.casefold(): choice for choice in accepted if isinstance(choice, str)}
        return choices.get(value.strip().casefold(), value)

    @classmethod
    def parse(cls, given: Any, source: str | Path = "", section: str = "") -> Self:
        """Validate a mapping. A fault becomes an `InputError` that names `source` and the key.

        `section` is the key under which the mapping stands in its file, if it has one.
        """
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, (section, *fault["loc"]))).lstrip(".")
            raise _fault(source, key, _cause(fault)) from None

    @classmethod
    def from_yaml(cls, path: Path) -> Self:
        """Read and validate a YAML file. A fault is an `InputError` that names the file."""
        return cls.parse(read_yaml(path), path)


def parse_together(
    given: Mapping[str, Any], *models: type[Settings], source: str | Path = "", section: str = ""
) -> list[Any]:
    """A value of each model, from one flat mapping of all their keys. See `Settings.parse`."""
    names = [name for model in models for name in model.model_fields]
    matched = match_keys(given, names, source, section)
    return [
        model.parse({k: v for k, v in matched.items() if k in model.model_fields}, source, section)
        for model in models
    ]


def plain_key(key: Any) -> str:
    """A key without what does not matter in it: letter case, and dashes or spaces for `_`."""
    return str(key).strip().casefold().replace("-", "_").replace(" ", "_")


def match_keys(given: Mapping[Any, Any], names: Iterable[str], *at: str | Path) -> dict[str, Any]:
    """The values by their keys' proper `names`. An unknown or repeated key is an error `at`."""
    proper = {plain_key(name): name for name in names}
    matched: dict[str, Any] = {}
    for key, value in given.items():
        name = proper.get(plain_key(key))
        if name is None and value is None and str(key)[:1].isdigit():  # as in {cell_nm: 2,5}
            raise _fault(*at, f"a comma parts '{key}' from the number before it; {_COMMA_FIX}")
        if name is None:
            # A key that lacks only its unit is the likeliest, as `fields` for `fields_kA_m`.
            close = [one for one in proper if one.startswith(f"{plain_key(key)}_")]
            if len(close) != 1:
                close = difflib.get_close_matches(plain_key(key), proper, n=1)
            fix = (
                f"did you mean '{proper[close[0]]}'?"
                if close
                else f"the keys are {', '.join(proper.values())}"
            )
            raise _fault(*at, f"unknown key '{key}'; {fix}")
        if name in matched:
            raise _fault(*at, f"the key '{key}' is given twice; keep one")
        matched[name] = value
    return matched


def flattened(keys: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys in one level: `{"material": {"name": x}}` becomes `{"material.name": x}`."""
    flat: dict[str, Any] = {}
    for key, value in keys.items():
        nested = isinstance(value, dict)
        flat |= flattened(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def shown(value: Any) -> str:
    """A setting's value as users would type it."""
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(shown, value))}]"
    return f"{value:.12g}" if isinstance(value, float) else str(value)


def check_commas(text: str, key: str) -> None:
    """Ask what was meant if `text`, given for a flag or `key`, has a part with a leading zero."""
    if doubtful := _LEADING_ZERO.search(text):
        raise InputError(f"{key}: is '{doubtful[0]}' one number or two? Please {_COMMA_FIX}.")


def listed(given: Any) -> list[Any]:
    """The items of a list, of comma-separated text, or the one item given."""
    if isinstance(given, str):
        return given.split(",")
    return list(given) if isinstance(given, list | tuple) else [given]


def as_clauses(where: Any) -> Any:
    """`KEY=VALUE` texts, from one of them or from a mapping. Anything else comes back as it is.

    In a mapping, a list gives alternatives: `{"stress_mpa": [0, -7]}`. A direction is one value.
    """
    if not isinstance(where, Mapping):
        return (where,) if isinstance(where, str) else where
    return tuple(
        f"{key}={shown(value)}"
        for key, given in flattened(where).items()
        for value in _alternatives(key, given)
    )


def _alternatives(key: str, given: Any) -> list[Any]:
    given = given.tolist() if hasattr(given, "tolist") else given
    if not isinstance(given, list | tuple | set | range) or not given:
        return [given]
    is_vector = plain_key(key).endswith(("_direction", "_axis", "component_deg"))
    return [given] if is_vector and isinstance(next(iter(given)), Real) else list(given)


def annotation_parts(annotation: Any) -> Iterator[Any]:
    """The plain types and literal choices inside an annotation."""
    yield annotation
    for argument in get_args(annotation):
        yield from annotation_parts(argument)


def _fault(*parts: str | Path) -> InputError:
    return InputError(": ".join(filter(None, map(str, parts))))


def _cause(fault: Any) -> str:
    given = fault["input"]
    if fault["type"] == "missing":
        return "is missing; add it"
    if fault["type"] == "value_error":
        return fault["msg"].removeprefix("Value error, ")
    if given is None:
        return "is empty; fill it in"
    if fault["type"] == "model_type":
        return f"needs `key: value` lines, not {reprlib.repr(given)}"
    if fault["type"] in ("float_parsing", "int_parsing"):
        kind = "number" if fault["type"] == "float_parsing" else "whole number"
        if isinstance(fault["loc"][-1], int) and re.search(r"\d[; ]+[-+]?\d", given):
            return f"{reprlib.repr(given)} is not a list of numbers; part them with commas"
        fix = _COMMA_FIX if "," in given else "give digits alone, in the unit that the key names"
        return f"{reprlib.repr(given)} is not a {kind}; {fix}"
    return f"{fault['msg']}, not {reprlib.repr(given)}"


class _SettingsLoader(yaml.SafeLoader):
    """PyYAML alone reads 010 as 8, 12:00:00 as 43200 and 8e5 as text, and drops a repeated key."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, rule) for tag, rule in rules if tag.endswith(("bool", "null", "merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_sequence_node(self, anchor: Any) -> Any:
        """A list such as [1,000] stays text, so that the question about it can name its key."""
        node = super().compose_sequence_node(anchor)
        typed = self.buffer[node.start_mark.index : node.end_mark.index]
        items = re.sub("#.*", "", typed).partition("[")[2].strip("],\r\n ")
        if node.flow_style and _NUMBERS.fullmatch(items) and _LEADING_ZERO.search(items):
            return yaml.ScalarNode(self.DEFAULT_SCALAR_TAG, items, node.start_mark)
        return node

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                line = key.start_mark.line + 1
                raise ValueError(f"line {line}: the key '{key.value}' is given twice; keep one")
            seen.add(str(key.value))
        return node


for _tag, _rule in (
    ("int", r"0|[1-9]\d*"),
    ("float", r"(?=.*[.eE])(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?"),
):
    _SettingsLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(f"[-+]?({_rule})$"), list("-+.0123456789")
    )


def read_yaml(path: Path, loader: Any = _SettingsLoader) -> Any:
    """The content of a YAML file. Any fault is an `InputError` that names the file."""
    text = read_text(path, "save it as UTF-8")
    try:
        return yaml.load(text, loader)
    except yaml.MarkedYAMLError as error:
        marks = filter(None, (error.context_mark, error.problem_mark))
        lines = " or ".join(map(str, sorted({mark.line + 1 for mark in marks})))
        raise InputError(
            f"{path}: line {lines}: {error.problem}; write `key: value` lines with plain spaces "
            "and no tabs, close each bracket and quote, and start a title or note with #."
        ) from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{path}: {str(error).splitlines()[0]}.") from None
