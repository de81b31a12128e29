"""A routine's Python source -> machine code.

Left to itself, numba optimises and assembles every function, and again inside each caller. Here it only
writes LLVM code, which is optimised once for the whole routine. That halves the first run.
"""

import importlib
import inspect
from collections.abc import Callable, Hashable
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, typed_passes, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.compiler_machinery import PassManager

from nnspec.kernels.host import Host, llvm
from nnspec.kernels.source.contexts import builtin, target
from nnspec.kernels.source.memory import record_type

_SCALARS = {int: types.int64, float: types.float64, None: types.void}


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
    """Without the passes for arrays, closures and `with`, which routines do not have."""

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
    context, signature = target(), lowered.signature
    callee = context.declare_function(builder.module, lowered.fndesc)
    return context.call_conv.call_function(builder, callee, signature.return_type, signature.args, arguments)[
        1
    ]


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
    lowered, context = _lowered(function, arguments, result), target()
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
        module = _module(
            getattr(importlib.import_module(f"{__package__}.{source}"), factory)(host, *settings), entry
        )
    machine = host.machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for item in [*module.functions, *module.global_variables]:
        if not item.is_declaration and item.name != entry:
            item.linkage = "internal"
    # The routines are vectors already, and unrolling gains them nothing.
    options = llvm().create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.slp_vectorization = False
    passes = llvm().create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)
