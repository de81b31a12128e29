"""The parts of a header as they are collected: definitions, tables and the predict function's statements."""

from string import Template

import numpy as np

from nnspec.interop.c.syntax import initializer
from nnspec.tables.cells.values import MISSING, UNSEEN

DTYPES = {
    "double": np.float64,
    "float": np.float32,
    "int32_t": np.int32,
    "int16_t": np.int16,
    "int8_t": np.int8,
}


def size_of(kind: str) -> int:
    return np.dtype(DTYPES[kind]).itemsize


class Source:
    """In a template, ${p} is the prefix and ${P} the same in capitals."""

    def __init__(self, prefix: str, **types: str) -> None:
        self.prefix, self.types = prefix, types
        self.functions: dict[str, None] = {}  # each once, in order
        self.tables: list[str] = []
        self.statements: list[str] = []
        self.table_bytes = 0
        self._names: dict[tuple[str, bytes], str] = {}

    def render(self, template: str, **fields: object) -> str:
        names = {"p": self.prefix, "P": self.prefix.upper(), "missing": MISSING, "unseen": UNSEEN}
        return Template(template).substitute({**names, **self.types, **fields})

    def define(self, *templates: str, **fields: object) -> None:
        self.functions |= dict.fromkeys(self.render(template, **fields) for template in templates)

    def say(self, *statements: str) -> None:
        self.statements += map(self.render, statements)

    def table(self, kind: str, name: str, values: object, per_line: int | None = None) -> str:
        """Returns its full name, or that of an earlier table with the same content."""
        with np.errstate(over="ignore"):
            array = np.asarray(values, DTYPES[kind])
        key = (kind, array.tobytes())
        if key not in self._names:
            self._names[key] = self.declare(kind, f"{name}[]", initializer(array, per_line), array.nbytes)
        return self._names[key]

    def declare(self, kind: str, declarator: str, content: str, size: int, in_flash: bool = True) -> str:
        where = f" {self.prefix.upper()}_FLASH" * in_flash
        self.tables.append(f"static const {kind} {self.prefix}_{declarator}{where} = {content};\n")
        self.table_bytes += size
        return f"{self.prefix}_{declarator.partition('[')[0]}"
