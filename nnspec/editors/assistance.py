"""A text and the cursor's place -> what may be typed there, and help in Markdown on what stands there."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from nnspec import language
from nnspec.ir.network import Matrix, Network
from nnspec.ir.spec import File
from nnspec.ir.spelling import write_formula, write_matrix, write_name
from nnspec.language.grammar import first_words
from nnspec.language.matrices import matrix_of
from nnspec.language.statements import STATEMENTS, innermost
from nnspec.language.syntax import Syntax, read_any
from nnspec.language.tokens import Fault, Token, has_arithmetic
from nnspec.language.values import reading_of
from nnspec.maths.activations import ACTIVATIONS
from nnspec.maths.formula import PRIMITIVES
from nnspec.maths.logic import GATES, OPERATORS, gate_weights
from nnspec.support.diagnostics import SpecError
from nnspec.support.wording import plural

ColumnsOf = Callable[[File], Sequence[str]]
_CURSOR = "\0"  # no terminal takes it, so the parser stops there
_MOST_WEIGHTS = 40  # shown for one unit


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
    is_formula = has_arithmetic(tokens)
    if keyword == "weights":
        yield from (Completion(name, "function") for name in (*GATES, *_defined("gate", syntax)))
    elif is_formula or "layers" in (token.word for token in tokens[:2]):
        built_in = [*ACTIVATIONS, *(PRIMITIVES if is_formula else ())]
        names = dict.fromkeys([*built_in, *_defined("activation", syntax)])
        yield from (Completion(name, "function") for name in names)
        if keyword == "formula":
            yield from (Completion(name, "function") for name in ("net", *_defined("parameter", syntax)))
    elif keyword == "forbid":
        yield from (Completion(word, "keyword") for word in first_words("_statement"))
    elif (
        keyword in ("inputs", "outputs", "ignore")
        or last.word == "by"
        or (keyword, len(tokens)) in (("column", 1), ("formula", 1))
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


def help_of(statement: str | None, word: str) -> str:
    """On a keyword in a statement, or with no statement, on the one that it opens."""
    if statement == "column" and word in first_words("encoding"):
        from nnspec.features.encodings import ENCODINGS  # slow to import, and seldom asked for

        return ENCODINGS[word].help
    usage = STATEMENTS[statement].options.get(word) if statement else STATEMENTS[word]
    return f"{usage.help}\n\n```nn\n{usage.example}\n```" if usage else ""


def hover(text: str, offset: int) -> tuple[Token, str] | None:
    syntax = read_any(text)
    for tokens in [*(each.tokens for each in syntax.statements), *(each.tokens for each in syntax.broken)]:
        for at, token in enumerate(tokens):
            if token.start <= offset < token.end and not token.type.endswith("_END"):
                members = sum(
                    s.keyword.word == "member" and s.keyword.start < offset for s in syntax.statements
                )
                return token, _about(innermost(tokens[: at + 1]), text, max(members - 1, 0))
    return None


def _about(tokens: Sequence[Token], text: str, member: int) -> str:
    """On the last of a statement's tokens so far."""
    keyword, token = tokens[0].word, tokens[-1]
    found = ""
    if keyword == "layers" and len(tokens) > 1:
        found = _about_layer(tokens, _network(text, member))
    elif keyword == "weights" and token.type in ("NAME", "MATRIX"):
        found = _about_units(tokens, _network(text, member))
    elif token.type == "KEYWORD" and len(tokens) > 1:
        found = help_of(keyword, token.word)
    return found or help_of(None, keyword)


def _network(text: str, member: int) -> Network | None:
    with suppress(SpecError):
        spec = language.candidates(text).spec(0)
        return spec.members[member].network if spec.members else spec.network
    return None


def _about_layer(tokens: Sequence[Token], network: Network | None) -> str:
    number, parts = sum(token.type == "ARROW" for token in tokens), []
    is_swept = any(token.type == "_OPEN" for token in tokens)
    if network and not is_swept:
        parts.append(_shape(network, number))
    activation = ACTIVATIONS.get(tokens[-1].word)
    if network and number and not is_swept:
        activation = network.layers[number - 1].activation
    if activation and activation.formula:
        formula = write_formula(activation.formula)
        parts.append(f"`g(z) = {formula}`" if len(formula) < 200 else "")
    return "\n\n".join(parts)


def _shape(network: Network, number: int) -> str:
    """Of the layer after this many arrows, numbered as in the course."""
    sizes = [network.inputs, *(layer.size for layer in network.layers)]
    units, fan_in = sizes[number], sizes[number - 1]
    noun = "unit" if number else "input"
    line = f"Layer {number + 1}: {plural(units, noun) if units else f'as many {noun}s as the data needs'}."
    if not (number and units and fan_in):
        return line
    columns, order = (fan_in + 1, "bias first") if network.biases else (fan_in, "with no bias")
    return f"{line} Theta{number} is {units} × {columns}, {order}: {plural(units * columns, 'weight')}."


def _about_units(tokens: Sequence[Token], network: Network | None) -> str:
    token, bars = tokens[-1], [at for at, each in enumerate(tokens) if each.type == "_BAR"]
    name, layer = token.word.upper(), len(bars)
    if network and token.type == "MATRIX":
        return _shape(network, layer + 1)
    if network and not any(each.type == "_OPEN" for each in tokens):
        theta = network.layers[layer].weights
        assert isinstance(theta, Matrix)
        before = [each for each in tokens[bars[-1] if bars else 0 : -1] if each.type in ("NAME", "MATRIX")]
        row = theta.values[sum(len(matrix_of(each, {})) if each.type == "MATRIX" else 1 for each in before)]
    elif name in GATES:
        row = gate_weights(name, 1 if name == "NOT" else 2)
    else:
        return ""
    weights = f"`{write_matrix(row[None], None)}`" if len(row) <= _MOST_WEIGHTS else f"{len(row):,} numbers"
    return f"`{token.plain}` with {plural(len(row) - 1, 'input')} is {weights}: its bias, then its weights."
