"""Small files in every format that the readers take, tables as plain lists, and a mutator of bytes."""

import gzip
import io
import zipfile

import h5py
import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.io import savemat

from nnspec.ir.columns import Column
from nnspec.support.diagnostics import SpecError
from nnspec.tables.cells.values import cells_of
from nnspec.tables.formats.files import read_arrays, read_table, stream_table, verbatim
from nnspec.tables.table import Words

OCTAVE = """# Created by Octave 9.2.0
# name: X
# type: matrix
# rows: 2
# columns: 3
 1 2 3
 4 NA 6


# name: s
# type: scalar struct
# ndims: 2
 1 1
# length: 1
# name: X
# type: scalar
9


# name: y
# type: int32 matrix
# ndims: 2
 2 1
  7
  8
"""


def cells(table):
    """Each column as a list of floats or words, with None for a missing cell."""
    columns = {name: cells_of(table, Column(name)) for name in table.columns}
    return {
        name: [column.words[code] if code >= 0 else None for code in column.codes]
        if isinstance(column, Words)
        else [None if value != value else value for value in column.values.tolist()]
        for name, column in columns.items()
    }


def saved(save):
    stream = io.BytesIO()
    save(stream)
    return stream.getvalue()


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(book.save)


def mat_73(**arrays):
    stream = io.BytesIO()
    with h5py.File(stream, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file.create_dataset(name, data=array.T).attrs["MATLAB_class"] = np.bytes_("double")
    return b"MATLAB 7.3 MAT-file".ljust(512) + stream.getvalue()[512:]


def samples():
    X, y = np.arange(12.0).reshape(4, 3), np.array([[0.0], [1], [1], [0]])
    text = b'Title\n\nid,name,size,day\n1,"a, b",1.5,2024-01-31\n2,"c\nd",NA,2024-02-01\n3,e,2,\n'
    frame = pa.table({"a": [1, None, 3], "b": ["x", "y", None], "c": [True, False, True]})
    return {
        "mixed.csv": text,
        "mixed.csv.gz": gzip.compress(text, mtime=0),
        "european.csv": b"sep=;\r\na;b;c\r\n1,5;1.234,5;x\r\n;;\r\n2,5;7;y\r\nTotal;1.241,5;\r\n",
        "spaces.txt": b' 1  2.5\t"a b"\n 3  ?    "c"\n 4 5 d\n',
        "numbers.txt": b"1,2,3\n4,5,6\n7,8,9\n",
        "xor.train": b"2 2 1\n0 1\n1\n1 1\n0\n",
        "octave.mat": OCTAVE.encode(),
        "plain.mat": saved(lambda stream: savemat(stream, {"X": X, "y": y})),
        "packed.mat": saved(lambda stream: savemat(stream, {"X": X, "y": y}, do_compression=True)),
        "old.mat": saved(lambda stream: savemat(stream, {"X": X, "y": y}, format="4")),
        "new.mat": mat_73(X=X, y=y),
        "pair.npz": saved(lambda stream: np.savez(stream, X=X, y=np.array(list("abab")))),
        "one.npy": saved(lambda stream: np.save(stream, X)),
        "cells.mat": saved(lambda stream: savemat(stream, {"X": X, "y": np.array(list("abab"), object)})),
        "rows.jsonl": b'{"a": 1.5, "b": {"c": "x"}}\n{"a": null, "d": [1, 2]}\n',
        "rows.arff": b"@relation r\n@attribute a real\n@attribute b {x,'y z'}\n@data\n1,x\n?,'y z'\n",
        "rows.svm": b"+1 1:0.5 3:2\n-1 2:1.5\n",
        "frame.parquet": saved(lambda stream: pq.write_table(frame, stream)),
        "book.xlsx": workbook(Data=[["Title"], [], ["a", "b"], [1.5, "x"], ["#N/A", True]]),
    }


PIECES = [
    *(bytes([byte]) for byte in b',;\t "\n\r#0.-e%|\0\xff'),
    b"NA",
    b"1,234",
    b"9" * 12,
    b"\xef\xbb\xbf",
]


def mutated(data, random):
    """A few changes to the bytes, or to those of one member where the file is a zip archive."""
    if data.startswith(b"PK") and random.random() < 0.7:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {name: archive.read(name) for name in archive.namelist()}
        name = random.choice([name for name in members if "theme" not in name and "Props" not in name])
        members[name] = mutated(members[name], random)
        stream = io.BytesIO()
        with zipfile.ZipFile(stream, "w") as archive:
            for name, member in members.items():
                archive.writestr(name, member)
        return stream.getvalue()
    data = bytearray(data)
    for _ in range(random.randint(1, 4)):
        at, piece = random.randrange(len(data) + 1), random.choice(PIECES)
        match random.randrange(9):
            case 0 | 1 | 2:
                data[at : at + 1] = random.randbytes(1) if b"\0" in data else piece
            case 3 | 4:
                data[at : at + len(piece)] = piece
            case 5:
                data[at:at] = piece
            case 6:
                del data[at : at + random.randint(1, 8)]
            case 7:
                data[at:at] = data[random.randrange(len(data) + 1) :][:20]
            case _:
                del data[at:]
    return bytes(data)


def exercise(path):
    """Read the file in every way. Returns the SpecErrors; anything else is raised."""

    def whole():
        table = read_table(path)
        for column in table.columns.values():
            assert len(column.codes if isinstance(column, Words) else column.values) == table.rows
            if getattr(column, "written", None):
                assert len(column.written().codes) == table.rows
        if table.rows:
            table.place(table.rows - 1)

    def batches():
        for batch in stream_table(path, known=("a", "b")):
            assert len(verbatim(batch, next(iter(batch.columns)))) == batch.rows

    faults = []
    for read in (whole, batches, lambda: read_arrays(path)):
        try:
            read()
        except SpecError as fault:
            faults.append(fault)
    return faults
