"""Filling in a page's template. Every value is escaped, so users' text stays text."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from polyhpc import __version__
from polyhpc.support.files import published


def write_page(
    output: Path, template: str, filters: Mapping[str, Callable[..., str]] = {}, **values: Any
) -> None:
    """Write the `template` of this package to `output`, whole or not at all."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= filters
    page = environment.get_template(template).render(version=__version__, **values)
    with published(output) as draft:
        draft.write_text(page, encoding="utf-8")
