"""A column of text labels -> the ONNX operators that give each cell's code."""

import re
from functools import partial, reduce

import numpy as np

from nnspec.interop.doubts import DOUBTFUL, WHOLE_DIGITS, Ranges, doubts_of
from nnspec.interop.lookups import FEW_LABELS, exact_and_loose, spelled_codes, stated_words
from nnspec.interop.onnx.writer_graph import ML, Graph
from nnspec.ir.columns import Column
from nnspec.tables.cells import text as cell_text
from nnspec.tables.cells.labels import UNSEEN

_SPACE = r"[ \t-\r]"
_ANY = r"[\s\S]*"
_SIGN = r"[ -@\[-`{-~]"  # ASCII, but no letter
_UPPER, _TITLE = f"(?:[A-Z]|{_SIGN})*", f"(?:(?:[A-Z][a-z]*)?{_SIGN})*(?:[A-Z][a-z]*)?"


def text_codes(graph: Graph, cells: str, column: Column) -> str:
    """A cell that the table lacks is UNSEEN, or DOUBTFUL where `predict` may still take it for a label."""
    table, code = _padded(column), partial(graph.constant, dtype=np.int64)
    lookup = {"keys_strings": list(table), "values_int64s": list(table.values()), "default_int64": DOUBTFUL}
    codes = graph.apply("LabelEncoder", cells, domain=ML, **lookup)
    is_sure = graph.apply("Not", _is_doubtful(graph, cells, column))
    is_unseen = graph.apply("And", graph.apply("Equal", codes, code(DOUBTFUL)), is_sure)
    return graph.apply("Where", is_unseen, code(UNSEEN), codes)


def _padded(column: Column) -> dict[str, int]:
    """ONNX cannot trim text, so the table also holds each word with the padding that files often have."""
    codes = spelled_codes(column)
    words = [word for word in (*cell_text.MISSING, *stated_words(column)) if word in codes]
    return {form.format(word): codes[word] for word in words for form in (" {}", "{} ", " {} ")} | codes


def _is_doubtful(graph: Graph, cells: str, column: Column) -> str:
    """The patterns mean the same to RE2 and to Python."""

    def matches(pattern: str) -> str:
        return graph.apply("RegexFullMatch", cells, pattern=pattern)

    doubts = doubts_of(column)
    found = [matches(f"{_ANY}[{_set_of(doubts.characters)}]{_ANY}")]
    if len(stated_words(column)) <= FEW_LABELS:
        exact, loose = exact_and_loose(column)
        words = [_pattern(word.decode()) for word, code in exact.items() if code != UNSEEN]
        words += dict.fromkeys(f"(?i:{_pattern(word.decode().lower())})" for word in loose)
        found.append(matches(f"{_SPACE}*(?:{'|'.join(words)}){_SPACE}*"))
    else:  # a pattern of them all would be slow, so any spacing or case that the table lacks is in doubt
        found.append(matches(rf" {_ANY}|{_ANY}(?: |(?:  |[\t-\r]){_ANY})"))
        found.append(graph.apply("Not", matches(f".?[^A-Z{_set_of(doubts.capitals)}]*|{_UPPER}|{_TITLE}")))
    if doubts.numbers:
        is_number = matches(f"{_SPACE}*(?:[A-Z]{{3}} )?[^A-Za-z]*[0-9]{_ANY}")
        is_whole = matches(f"-?[1-9][0-9]{{0,{WHOLE_DIGITS - 1}}}|0")
        found.append(graph.apply("And", is_number, graph.apply("Not", is_whole)))
    return reduce(partial(graph.apply, "Or"), found)


def _set_of(ranges: Ranges) -> str:
    return "".join(f"{chr(low)}-{chr(high)}" for low, high in ranges)


def _pattern(word: str) -> str:
    return f"{_SPACE}+".join(map(re.escape, word.split()))
