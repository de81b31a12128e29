"""What a spec left open and nnspec filled in -> the spec to train, and the statements that say so."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from nnspec.ir.network import Layer, Network
from nnspec.ir.recipe import Recipe, Training, with_defaults
from nnspec.ir.writer import layers_statement, recipe_statements, regularize_statement
from nnspec.maths.activations import Activation


@dataclass(frozen=True)
class Hidden:
    """Hidden layers of equal width."""

    width: int
    depth: int
    activation: Activation


@dataclass(frozen=True)
class Plan:
    """None leaves a setting as the spec has it."""

    training: Training  # with its method named
    hidden: Hidden | None = None
    penalty: float | Literal["auto"] | None = None
    dropout: float | None = None

    def network(self, stated: Network) -> Network:
        network = stated if self.penalty is None else replace(stated, penalty=self.penalty)
        if self.hidden is None:
            return network
        layer = Layer(self.hidden.width, self.hidden.activation, stated.start)
        return replace(network, layers=(layer,) * self.hidden.depth + stated.layers)

    def recipe(self, stated: Recipe) -> Recipe:
        dropout = stated.dropout if self.dropout is None else self.dropout
        return replace(stated, train=with_defaults(self.training), dropout=dropout)

    def layers_statements(self, stated: Network) -> Iterator[str]:
        """With `auto` at both ends, since a fold may see fewer categories than all the rows do."""
        if self.hidden:
            *hidden, last = self.network(stated).layers
            yield layers_statement(Network(layers=(*hidden, replace(last, size=None))))

    def statements(self, stated: Network) -> Iterator[str]:
        yield from self.layers_statements(stated)
        if self.penalty is not None:
            yield regularize_statement(self.penalty)
        yield from recipe_statements(Recipe(self.training, self.dropout))
