import sys

import pytest
from exported import model_of

from nnspec import SpecError, parse
from nnspec.api.exporting import export
from nnspec.exporters.exporting import FORMATS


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
        ("absent/m.h", {}, "cannot write"),
    ],
)
def test_bad_requests_write_nothing(name, options, message, tmp_path):
    with pytest.raises(SpecError, match=message):
        export(model_of("layers 1 -> 1"), tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_without_onnx_the_message_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(SpecError, match=r"nnspec\[onnx\]"):
        export(model_of("layers 1 -> 1"), tmp_path / "m.onnx")


@pytest.mark.parametrize("other", ["m.trained.nn", parse("layers 1 -> 1"), parse("layers 1 -> 1").spec])
def test_what_is_no_model_is_told_how_to_become_one(other, tmp_path):
    with pytest.raises(SpecError, match="only a Model"):
        export(other, tmp_path / "m.npz")
