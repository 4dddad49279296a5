"""The style of all figures, and how they are saved. No display is needed."""

import base64
import io
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

import matplotlib
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler

from polyhpc.errors import InputError
from polyhpc.support.files import published, require_writable

P = ParamSpec("P")
T = TypeVar("T")

INK, MUTED = "#1f2933", "#8a94a0"
# Okabe and Ito's colours, which readers with any colour vision can tell apart.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00", "#56b4e9")

_SUFFIXES = (".png", ".pdf", ".svg", ".jpg")
_STYLE: dict[Any, Any] = {
    "font.size": 10,
    "axes.titlesize": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "text.color": INK,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "figure.constrained_layout.use": True,
    "savefig.dpi": 150,
    "svg.hashsalt": "polyhpc",
}


def styled(function: Callable[P, T]) -> Callable[P, T]:
    """Decorate `function` to draw in polyhpc's style. The user's Matplotlib settings are kept."""

    @wraps(function)
    def in_style(*arguments: P.args, **keywords: P.kwargs) -> T:
        with matplotlib.rc_context(_STYLE):
            return function(*arguments, **keywords)

    return in_style


def require_picture(path: Path) -> None:
    """Refuse a `path` that no picture can be saved to. Call this before any long work."""
    if path.suffix.casefold() not in _SUFFIXES:
        raise InputError(f"{path}: end a picture's name in one of {', '.join(_SUFFIXES)}.")
    require_writable(path)


@styled
def save(figure: Figure, path: Path) -> None:
    """Save `figure` in the format that the suffix of `path` names, whole or not at all."""
    require_picture(path)
    with published(path) as draft:
        figure.savefig(draft)


@styled
def data_url(figure: Figure) -> str:
    """Return `figure` as an SVG data URL for an <img> element, in which no script can run."""
    drawing = io.BytesIO()
    figure.savefig(drawing, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(drawing.getvalue()).decode()
