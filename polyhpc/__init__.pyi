# For editors and type checkers, which cannot follow the lazy import in __init__.py.
from polyhpc.api import (
    datasheet,
    design,
    generate,
    load,
    open_store,
    predict,
    pyg_dataset,
    save,
    simulate,
    stiffness,
)

__version__: str
__all__ = [
    "datasheet",
    "design",
    "generate",
    "load",
    "open_store",
    "predict",
    "pyg_dataset",
    "save",
    "simulate",
    "stiffness",
]
