"""A routine's Python source -> machine code, through numba's internals. Check this file when numba changes.

Left to itself, numba optimises and assembles every function, and again inside each caller. Here it only
writes LLVM code, which is optimised once for the whole routine. That halves the first run.

Its usual contexts load all of its NumPy support and SciPy's BLAS, and compile a function for something as
small as `int(x)`. That would be a third of a first run. So the contexts here know only what routines use:
numbers, tuples, ranges and tables.
"""

import ctypes
import inspect
import operator
from collections.abc import Callable, Hashable
from functools import cache
from importlib import import_module
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import codegen, compiler, cpu, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager
from numba.core.typing import arraydecl, builtins, context, templates

from nnspec.kernels.host import Host, llvm

_DECLARATIONS = builtins.__name__, arraydecl.__name__  # with "array", numba means a table's fields too
_LOWERINGS = (
    "cpython.builtins",
    "cpython.iterators",
    "cpython.numbers",
    "cpython.rangeobj",
    "cpython.tupleobj",
    "np.arrayobj",
)
_SCALARS = {int: types.int64, float: types.float64, None: types.void}


class _Typing(context.BaseContext):
    def refresh(self) -> None:
        pass


class _Lowering(cpu.CPUContext):
    def load_additional_registries(self) -> None:
        pass

    def post_lowering(self, module: Any, library: Any) -> None:
        """Routines never allocate, so numba's runtime is not linked in."""


def _plain_declarations() -> Any:
    def plain(candidates: Any) -> list[Any]:
        return [each for each in candidates if any(base.__module__ in _DECLARATIONS for base in each.__mro__)]

    every = templates.builtin_registry
    registry = templates.Registry()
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
    return _Lowering(typing)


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


@cache
def record_type(table: type[ctypes.Structure]) -> Any:
    return numba.from_dtype(np.dtype(table))


class _Library(codegen.JITCodeLibrary):
    """Only collects the code that numba writes."""

    def __init__(self, name: str) -> None:
        super().__init__(target().codegen(), name)
        self.texts: list[str] = []

    def add_ir_module(self, module: Any) -> None:
        self.texts.append(str(module))

    def add_linking_library(self, library: Any) -> None:
        self.texts += library.texts


class _Compiler(compiler.CompilerBase):
    """Without the passes for arrays, closures and `with`, which routines do not have.

    Nor is there a pass to single assignments, so a variable has one type. `x = CONSTANT` gives it a type
    that holds no other number; write `x = int(CONSTANT)` where it is assigned again.
    """

    def define_pipelines(self) -> list[Any]:
        passes = PassManager("routine")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            typed_passes.NopythonTypeInference,
            typed_passes.IRLegalization,
            typed_passes.AnnotateTypes,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]


@cache
def _lowered(function: Callable[..., Any], arguments: tuple[Any, ...], result: Any = None) -> Any:
    flags: Any = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"  # keeps exceptions out of integer division
    contexts = target().typing_context, target()
    return compiler.compile_extra(
        *contexts, function, arguments, result, flags, {}, _Library(function.__name__), _Compiler
    )


def _emit_call(builder: Any, lowered: Any, arguments: Any) -> Any:
    context = target()
    signature = lowered.signature
    callee = context.declare_function(builder.module, lowered.fndesc)
    call_function = context.call_conv.call_function
    _status, result = call_function(builder, callee, signature.return_type, signature.args, arguments)
    return result


def subroutine(function: Callable[..., Any]) -> Any:
    """Marks a function that routines call."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lowered = _lowered(function, signature.args)
        context.add_linking_libs([lowered.library])
        return _emit_call(builder, lowered, values)

    return builtin(lambda *arguments: _lowered(function, arguments).signature.return_type, generate)


def _module(function: Callable[..., Any], entry: str) -> Any:
    """With a C function named `entry`, typed by the routine's annotations."""
    declared = inspect.signature(function)
    annotations = [parameter.annotation for parameter in declared.parameters.values()]
    arguments = tuple(_SCALARS.get(annotation) or record_type(annotation) for annotation in annotations)
    result = _SCALARS[declared.return_annotation]
    lowered = _lowered(function, arguments, result)
    context = target()
    kind = ir.FunctionType(
        context.get_value_type(result), [context.get_value_type(each) for each in arguments]
    )
    wrapper = ir.Function(context.create_module(entry), kind, entry)
    builder = ir.IRBuilder(wrapper.append_basic_block())
    builder.ret(_emit_call(builder, lowered, wrapper.args))
    module = llvm().parse_assembly(str(wrapper.module))
    for text in dict.fromkeys(lowered.library.texts):
        module.link_in(llvm().parse_assembly(text))
    return module


def object_code(name: str, settings: tuple[Hashable, ...], host: Host, entry: str) -> bytes:
    """An object file that exports the routine as `entry` and needs no other symbol."""
    source, _, factory = name.partition(".")
    with global_compiler_lock:
        make_routine = getattr(import_module(f"{__package__}.{source}"), factory)
        module = _module(make_routine(host, *settings), entry)
    machine = host.machine()
    module.triple = machine.triple
    module.data_layout = str(machine.target_data)
    for item in [*module.functions, *module.global_variables]:
        if not item.is_declaration and item.name != entry:
            item.linkage = "internal"
    # The routines are vectors already, and unrolling gains them nothing.
    options = llvm().create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm().create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)
