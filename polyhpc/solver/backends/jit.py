"""Numba's settings for the solver's kernels."""

import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from numba.extending import register_jitable

from polyhpc.physics import voxel, wave
from polyhpc.support.compiled import cached_compiler

# `nnan` lets products with a constant zero vanish. A NaN still spreads through sums, but a kernel
# cannot test for it, so Python does.
_OPTIONS: dict[str, Any] = {
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "nnan"},
    "error_model": "numpy",
}
_INLINED_FILES = (
    "solver/backends/jit.py",
    "solver/backends/lanes.py",
    "solver/backends/spectral.py",
    "solver/micromagnetics/loops.py",
    "solver/methods/domains/formulas.py",
    "solver/methods/stiffness/formulas.py",
    *(f"physics/{name}.py" for name in ("constants", "mixture", "sphere", "voxel", "wave")),
)
_compiled = cached_compiler(*_INLINED_FILES)


def inlined(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a plain function callable from kernels."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


def kernel(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """Compile a function on its first call, and keep the code on disk."""
    return _compiled(function, nogil=True, **_OPTIONS, **options)


def bare_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A `kernel` that makes no array. It keeps no counts of references, which are slow in loops."""
    return kernel(function, _nrt=False)


def inline_formulas(*modules: ModuleType) -> None:
    """Make every function of these modules callable from kernels."""
    for module in modules:
        for _, formula in inspect.getmembers(module, inspect.isfunction):
            if formula.__module__ == module.__name__:
                inlined(formula)


inline_formulas(voxel, wave)
