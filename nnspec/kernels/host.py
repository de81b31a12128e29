"""The processor that kernels are built for: its name, its features and the shape of its vectors."""

import os
from dataclasses import dataclass
from functools import cache
from typing import Any

CACHE_LINE = 64
ITEM_BYTES = {"float32": 4, "float64": 8}


@dataclass(frozen=True)
class Host:
    triple: str
    cpu: str
    features: str
    vector_bytes: int
    registers: int  # vector registers

    def lanes(self, precision: str) -> int:
        return self.vector_bytes // ITEM_BYTES[precision]

    def machine(self) -> Any:
        target = llvm().Target.from_triple(self.triple)
        # numba's own choices, which are tested on far more machines than these kernels are.
        reloc = "static" if self.triple.startswith("x86") else "default"
        return target.create_target_machine(
            cpu=self.cpu, features=self.features, opt=2, reloc=reloc, codemodel="jitdefault", jit=True
        )


@cache
def llvm() -> Any:
    """llvmlite's binding, ready for use. It takes a while to load, and `nnspec check` never needs it."""
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    binding.initialize_native_asmparser()
    return binding


@cache
def host() -> Host:
    """This machine. NNSPEC_ISA=avx2 leaves AVX-512 unused."""
    features = llvm().get_host_cpu_features()
    if os.environ.get("NNSPEC_ISA", "").lower() == "avx2":
        features.update({name: False for name in features if name.startswith(("avx512", "avx10", "evex"))})
    triple = llvm().get_process_triple()
    if features.get("avx512f"):
        vector_bytes, registers = 64, 32
    elif features.get("avx"):
        vector_bytes, registers = 32, 16
    elif triple.startswith(("aarch64", "arm64")):
        vector_bytes, registers = 16, 32
    else:
        vector_bytes, registers = 16, 16
    return Host(triple, llvm().get_host_cpu_name(), features.flatten(), vector_bytes, registers)
