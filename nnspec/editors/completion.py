"""A text and the cursor's place -> what may be typed there, by what the parser would take next."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from nnspec.editors.hover import help_of
from nnspec.ir.sources import File
from nnspec.ir.spelling import write_name
from nnspec.language.grammar import first_words
from nnspec.language.reading import reading_of
from nnspec.language.statements import STATEMENTS, innermost
from nnspec.language.syntax import Syntax, read_any
from nnspec.language.tokens import Fault, Token
from nnspec.maths.activations import ACTIVATIONS
from nnspec.maths.formula import PRIMITIVES
from nnspec.maths.logic import GATES, OPERATORS

ColumnsOf = Callable[[File], Sequence[str]]
_CURSOR = "\0"  # no terminal takes it, so the parser stops there


class Completion(NamedTuple):
    text: str
    kind: Literal["keyword", "function", "column"]
    help: str = ""


def completions(text: str, offset: int, columns_of: ColumnsOf) -> tuple[int, list[Completion]]:
    """With the offset of the half-typed word or quoted name that each would replace."""
    line = re.split(r"[\r\n]", text[max(0, offset - 2_000) : offset])[-1]
    typed = line[line.rindex('"') :] if line.count('"') % 2 else re.split(r"\W", line)[-1]
    start = offset - len(typed)
    stopped = read_any(text[:start] + _CURSOR).broken[-1:]
    if not stopped or stopped[0].offset != start:
        return start, []
    tokens, expected = stopped[0].tokens, stopped[0].expected
    if tokens and tokens[-1].end == start and tokens[-1].type in ("NUMBER", "TEXT"):
        return start, []
    found = []
    for word in expected.keywords:
        opens = word in STATEMENTS and (not tokens or tokens[0].word == "member")
        help = help_of(None if opens else innermost(tokens)[0].word, word)
        found.append(Completion(word.upper() if word.upper() in OPERATORS else word, "keyword", help))
    if {"NAME", "VARIABLE"} & set(expected.others):
        found += _names(innermost(tokens), read_any(text), columns_of)
    return start, found


def _names(tokens: Sequence[Token], syntax: Syntax, columns_of: ColumnsOf) -> Iterator[Completion]:
    keyword, last = tokens[0].word, tokens[-1]
    is_formula = keyword == "activation" and any(token.type == "_EQUALS" for token in tokens)
    if keyword == "weights":
        yield from (Completion(name, "function") for name in (*GATES, *_defined("gate", syntax)))
    elif is_formula or "layers" in (token.word for token in tokens[:2]):
        built_in = [*ACTIVATIONS, *(PRIMITIVES if is_formula else ())]
        names = dict.fromkeys([*built_in, *_defined("activation", syntax)])
        yield from (Completion(name, "function") for name in names)
    elif keyword == "forbid":
        yield from (Completion(word, "keyword") for word in first_words("_statement"))
    elif (
        keyword in ("inputs", "outputs", "ignore")
        or last.word == "by"
        or (keyword, len(tokens)) == ("column", 1)
    ):
        listed = {token.plain for token in tokens[1:] if token.type != "KEYWORD"}
        names = dict.fromkeys(_columns(syntax, columns_of))
        yield from (Completion(write_name(name), "column") for name in names if name not in listed)


def _defined(keyword: str, syntax: Syntax) -> list[str]:
    return [each.tokens[1].plain for each in syntax.statements if each.keyword.word == keyword]


def _columns(syntax: Syntax, columns_of: ColumnsOf) -> Sequence[str]:
    parts = {each.keyword.word: each.tree.children[1:] for each in syntax.statements}
    if names := parts.get("header"):
        return [name.plain for name in names if name.word != "none" or len(names) > 1]
    if (source := parts.get("data")) and getattr(source[0], "data", None) == "file":
        path, *options = source[0].children
        with suppress(Fault):
            return columns_of(File(path.plain, reading_of(options)))
    return ()
