"""A cache for Numba's compiled code that notices every change to its source."""

import hashlib
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba

_PACKAGE = Path(__file__).parents[1]
_CONFIG: Any = numba.config
_ROOT = _CONFIG.CACHE_DIR or Path(
    os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "polyhpc"
)
_CONFIGURING = threading.Lock()  # Numba's setting is global, and threads make kernels at once.


def cached_compiler(*files: str) -> Callable[..., Any]:
    """Like `numba.njit(function, **options)`, with a new cache whenever one of the `files` changes.

    Numba checks only a function's own file, and would run stale code after an update.
    """
    digest = hashlib.sha256(b"".join((_PACKAGE / name).read_bytes() for name in files))

    def compiled(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
        with _CONFIGURING:
            users_folder = _CONFIG.CACHE_DIR
            _CONFIG.CACHE_DIR = str(Path(_ROOT, f"kernels-{digest.hexdigest()[:12]}"))
            try:
                return numba.njit(cache=True, **options)(function)
            finally:
                _CONFIG.CACHE_DIR = users_folder

    return compiled
