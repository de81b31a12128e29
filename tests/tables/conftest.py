import pytest

from nnspec.ir.spec import Reading
from nnspec.tables.formats.files import read_table


@pytest.fixture
def table_from(tmp_path):
    """Reads text or bytes as a file. Each call has a file of its own, since tables go back for text."""

    def read(content, known=(), every_row=False, **options):
        path = tmp_path / f"t{len(list(tmp_path.iterdir()))}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, Reading(**options), None, known, every_row)

    return read
