import errno
import os
import sys

import pytest
from exported import model_of

from nnspec import SpecError, parse
from nnspec.api.model import export
from nnspec.interop.model_files import FORMATS


@pytest.mark.parametrize("extension", FORMATS)
def test_an_export_replaces_an_earlier_one_but_no_other_file(extension, tmp_path):
    path = tmp_path / f"m{extension.upper()}"
    export(model_of("layers 1 -> 1"), path)
    first = path.read_bytes()
    export(model_of("layers 2 -> 1"), path)
    assert path.read_bytes() != first
    path.write_bytes(b"someone's data")
    with pytest.raises(SpecError, match="not overwritten"):
        export(model_of("layers 1 -> 1"), path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"someone's data"]


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("m.pt", {}, r"one of \.onnx, \.h, \.mat, \.npz"),
        ("m", {}, "no extension"),
        ("m.onnx", {"self_test": True}, "only a C header"),
        ("m.onnx", {"precision": "int16"}, "only a C header"),
        ("m.h", {"precision": "int8"}, "use float32 or int16"),
        ("m.h", {"data": [[1.0]]}, "lower precision"),
        ("absent/m.h", {}, "cannot write"),
    ],
)
def test_bad_requests_write_nothing(name, options, message, tmp_path):
    with pytest.raises(SpecError, match=message):
        export(model_of("layers 1 -> 1"), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("extension", FORMATS)
@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space left on device"), SpecError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_full_disk_or_an_interruption_leaves_the_earlier_export(
    extension, failure, raised, tmp_path, monkeypatch
):
    def fail(_):
        raise failure

    path, later = tmp_path / f"m{extension}", model_of("layers 2 -> 1")
    export(model_of("layers 1 -> 1"), path)
    earlier = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        export(later, path)
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [earlier]


def test_without_onnx_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(SpecError, match=r"nnspec\[onnx\]"):
        export(model_of("layers 1 -> 1"), tmp_path / "m.onnx")


@pytest.mark.parametrize("other", ["m.trained.nn", parse("layers 1 -> 1"), parse("layers 1 -> 1").spec])
def test_what_is_no_model_is_told_how_to_become_one(other, tmp_path):
    with pytest.raises(SpecError, match="only a Model"):
        export(other, tmp_path / "m.npz")
