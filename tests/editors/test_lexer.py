import importlib
import tomllib

import pytest
from pygments.token import Comment, Keyword, Name, Number, Operator, String, Text
from spec_fuzzer import EVERY_STATEMENT, MODEL, ROOT

from nnspec.editors.lexer import NnspecLexer


def test_the_entry_point_names_the_lexer():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    module, name = project["entry-points"]["pygments.lexers"]["nnspec"].split(":")
    assert getattr(importlib.import_module(module), name) is NnspecLexer


def test_a_word_is_coloured_by_where_it_stands():
    text = 'inputs data, "#" # c\nweights AND | [1 # d\n]\ntrain rate 1\nlogic y = NOT train'
    tokens = [(kind, piece) for kind, piece in NnspecLexer().get_tokens(text) if piece.strip(" \n,[]")]
    assert tokens == [
        *((Keyword, "inputs"), (Name, "data"), (String, '"#"'), (Comment.Single, "# c")),
        *(
            (Keyword, "weights"),
            (Name.Function, "AND"),
            (Operator, "|"),
            (Number, "1"),
            (Comment.Single, "# d"),
        ),
        *((Keyword, "train"), (Keyword.Pseudo, "rate"), (Number, "1")),
        *((Keyword, "logic"), (Name, "y"), (Operator, "="), (Operator, "NOT"), (Name, "train")),
    ]


@pytest.mark.parametrize("text", [EVERY_STATEMENT, MODEL], ids=["recipe", "model"])
def test_a_sound_spec_has_nothing_left_plain(text):
    assert [piece for kind, piece in NnspecLexer().get_tokens(text) if kind is Text and piece.strip()] == []


@pytest.mark.parametrize("text", [MODEL, 'layers 2 => "x\n?? # c\nseed 1', "\n" * 3, "{" * 50], ids=repr)
def test_no_character_is_lost(text):
    assert "".join(piece for _, _, piece in NnspecLexer().get_tokens_unprocessed(text)) == text
