"""A text and a place in it -> help on what stands there, in Markdown."""

from collections.abc import Sequence
from contextlib import suppress

from nnspec import language
from nnspec.ir.network import Matrix, Network
from nnspec.ir.spelling import write_formula, write_matrix
from nnspec.language.grammar import first_words
from nnspec.language.matrices import matrix_of
from nnspec.language.statements import STATEMENTS, innermost
from nnspec.language.syntax import read_any
from nnspec.language.tokens import Token
from nnspec.maths.activations import ACTIVATIONS
from nnspec.maths.logic import GATES, gate_weights
from nnspec.support.diagnostics import SpecError
from nnspec.support.wording import plural

_MOST_WEIGHTS = 40  # shown for one unit


def help_of(statement: str | None, word: str) -> str:
    """On a keyword in a statement, or with no statement, on the one that it opens."""
    if statement == "column" and word in first_words("encoding"):
        from nnspec.features import ENCODINGS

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
    columns, order = fan_in + network.biases, "bias first" if network.biases else "with no bias"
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
