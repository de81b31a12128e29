"""Files, Python objects and rows written in a spec go in; a Table comes out. Every failure is a SpecError.

`files` reads files. It is left out here, so that a spec with no file does not wait for it to load.
"""

from nnspec.tables.readers.objects import from_python, from_rows

__all__ = ["from_python", "from_rows"]
