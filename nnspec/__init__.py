"""A small language and compiler for feed-forward neural networks."""

import importlib
from typing import TYPE_CHECKING, Any

from nnspec.support.diagnostics import DataWarning, SpecError, TrainingError
from nnspec.support.version import VERSION as __version__

if TYPE_CHECKING:
    from nnspec.api.model import Model, export
    from nnspec.api.spec import Spec, gradcheck, load, parse
    from nnspec.api.sweep import sweep

__all__ = [
    "DataWarning",
    "Model",
    "Spec",
    "SpecError",
    "TrainingError",
    "__version__",
    "export",
    "gradcheck",
    "load",
    "parse",
    "sweep",
]

# Imported on first use, so that `nnspec --help` does not wait for NumPy.
_HOMES = {
    "Model": "api.model",
    "Spec": "api.spec",
    "gradcheck": "api.spec",
    "load": "api.spec",
    "parse": "api.spec",
    "export": "api.model",
    "sweep": "api.sweep",
}


def load_ipython_extension(ipython: Any) -> None:
    """For `%load_ext nnspec`."""
    ipython.register_magics(importlib.import_module("nnspec.editors.magic").NnspecMagics)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'nnspec' has no attribute {name!r}")
    return getattr(importlib.import_module(f"nnspec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
