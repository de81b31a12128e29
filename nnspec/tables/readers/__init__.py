"""Files, Python objects and rows written in a spec go in; a Table comes out. Every failure is a SpecError."""

from nnspec.tables.readers.files import expand, read_arrays, read_table, stream_table, verbatim
from nnspec.tables.readers.objects import from_python, from_rows

__all__ = ["expand", "from_python", "from_rows", "read_arrays", "read_table", "stream_table", "verbatim"]
