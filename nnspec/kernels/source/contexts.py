"""numba's typing and lowering, knowing only what routines use: numbers, tuples, ranges and tables.

Its usual contexts load all of its NumPy support and SciPy's BLAS, and compile a function for something as
small as `int(x)`. That would be a third of a first run.
"""

import operator
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any

from numba.core import cpu, types
from numba.core.typing import arraydecl, builtins, context, templates

_DECLARATIONS = builtins.__name__, arraydecl.__name__  # with "array", numba means a table's fields too
_LOWERINGS = (
    "cpython.builtins",
    "cpython.iterators",
    "cpython.numbers",
    "cpython.rangeobj",
    "cpython.tupleobj",
    "np.arrayobj",
)


class _Typing(context.BaseContext):
    def refresh(self) -> None:
        pass


class _Target(cpu.CPUContext):
    def load_additional_registries(self) -> None:
        pass

    def post_lowering(self, module: Any, library: Any) -> None:
        """Routines never allocate, so numba's runtime is not linked in."""


def _plain_declarations() -> Any:
    def plain(candidates: Any) -> list[Any]:
        return [each for each in candidates if any(base.__module__ in _DECLARATIONS for base in each.__mro__)]

    every, registry = templates.builtin_registry, templates.Registry()
    registry.functions, registry.attributes = plain(every.functions), plain(every.attributes)
    registry.globals = [
        (value, kind)
        for value, kind in every.globals
        if isinstance(kind, types.Function) and plain(kind.templates)
    ]
    return registry


@cache
def target() -> Any:
    for name in _LOWERINGS:
        import_module(f"numba.{name}")
    typing = _Typing()
    typing.install_registry(_plain_declarations())
    return _Target(typing)


def _declare(function: Any, result_of: Callable[..., Any]) -> None:
    class Template(templates.AbstractTemplate):
        key = function

        def generic(self, arguments: Any, keywords: Any) -> Any:
            arguments = tuple(map(types.unliteral, arguments))
            result = result_of(*arguments)
            return None if result is None else templates.signature(result, *arguments)

    registry = templates.Registry()
    registry.register_global(function, types.Function(Template))
    target().typing_context.install_registry(registry)


def define(
    function: Any, result_of: Callable[..., Any], generate: Callable[..., Any], *parameters: Any
) -> None:
    """Let routines call this function or use this operator, on the `parameters`' kinds of type.

    `result_of` takes the arguments' types. `generate(context, builder, signature, values)` writes the code.
    """
    _declare(function, result_of)
    target().insert_func_defn([(generate, function, parameters or (types.VarArg(types.Any),))])


def builtin(result_of: Callable[..., Any], generate: Callable[..., Any]) -> Any:
    """A new function for routines to call."""

    def function(*arguments: Any) -> Any:
        raise TypeError("this only runs compiled")

    define(function, result_of, generate)
    return function


def _to_integer(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return context.cast(builder, *values, *signature.args, signature.return_type)


_declare(operator.getitem, lambda items, _: items.dtype if isinstance(items, types.UniTuple) else None)
for _kind in (types.Boolean, types.Number):  # narrower than the `int` of older versions of numba
    define(int, lambda _: types.int64, _to_integer, _kind)
