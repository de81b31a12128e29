"""A settled spec + training rows -> a spec whose columns and sizes leave nothing to the data."""

from dataclasses import dataclass, replace

from nnspec import limits
from nnspec.dataset.dataset import Dataset
from nnspec.dataset.defaults import is_settled, settle_without_rows
from nnspec.dataset.loading import load_weights
from nnspec.dataset.preparing import prepare
from nnspec.diagnostics import error, plural
from nnspec.features.learning import learn_inputs, learn_outputs, refuse_out_of_reach
from nnspec.features.primitives import by_role, input_width
from nnspec.ir.columns import Column
from nnspec.ir.network import Matrix, Network, Random
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.tables.cells import numbers_of
from nnspec.tables.matching import align
from nnspec.tables.spelling import listing
from nnspec.tables.table import Table


@dataclass(frozen=True)
class Bound:
    spec: Spec
    notes: tuple[str, ...] = ()


def bind_problem(dataset: Dataset) -> Bound:
    """Its notes are the dataset's, then binding's own."""
    bound = bind(dataset.spec, dataset.train, dataset.open_layers)
    return Bound(bound.spec, dataset.notes + bound.notes)


def bind(spec: Spec, train: Table | None, open_layers: bool = False) -> Bound:
    """Learns from these rows alone. `open_layers` says that hidden layers are yet to be put in."""
    if not is_settled(spec):
        if train is None:
            return bind(settle_without_rows(load_weights(spec)), None)
        sources = replace(spec.sources, test=None, validate=None)
        return bind_problem(prepare(replace(spec, sources=sources), train))
    spec = load_weights(spec)
    inputs, outputs = by_role(spec.columns)
    notes: list[str] = []
    if train is None or spec.trained:
        described = [_as_stated(spec, column) for column in (*inputs, *outputs)]
        for column in outputs:
            if train is not None and column.categories is None:
                refuse_out_of_reach(spec, train, column, numbers_of(train, column))
    else:
        train = align(train, spec.columns, with_outputs=True)
        scaled = is_scaled(spec)
        described, notes = learn_inputs(train, inputs, scaled, open_layers or len(spec.network.layers) > 1)
        described += learn_outputs(spec, train, outputs, scaled)
    columns = replace(spec.columns, described=tuple(described))
    network = _with_inputs(spec, by_role(columns)[0])
    return Bound(replace(spec, columns=columns, network=network), tuple(notes))


def is_scaled(spec: Spec) -> bool:
    if spec.columns.scale:
        return spec.columns.scale == "auto"
    return all(layer.weights == Random() for layer in spec.network.layers)


def _as_stated(spec: Spec, column: Column) -> Column:
    if column.kind == "categories" and column.categories is None:
        cause = f"there are no training rows to learn the categories of {write_name(column.name)} from"
        fix = "add `data`, or list them in its `column` line"
        raise error(cause, spec.place(f"column {column.name}"), fix)
    return column if column.kind else replace(column, kind="quantity")


def _with_inputs(spec: Spec, inputs: tuple[Column, ...]) -> Network:
    network, width = spec.network, input_width(inputs)
    first = network.layers[0].weights
    stated = first.values.shape[1] - 1 if isinstance(first, Matrix) else network.inputs
    if stated not in (None, width):
        names = [
            write_name(column.name)
            + (f" ({len(column.categories):,} categories)" if column.categories else "")
            for column in inputs
        ]
        given = f"{width:,}: {listing(names, 10)}"
        cause = f"the network has {plural(stated or 0, 'input')}, but the data gives {given}"
        fix = "pick the columns with `inputs` or `ignore`"
        if not isinstance(first, Matrix):
            fix = f"start `layers` with {width} or `auto`, or {fix}"
        raise error(cause, spec.place("layers", "weights"), fix)
    network = replace(network, inputs=width)
    if network.weight_count > limits.WEIGHTS:
        count = plural(network.weight_count, "weight")
        cause = f"with {plural(width, 'input')} the network has {count}; the limit is {limits.WEIGHTS:,}"
        raise error(cause, spec.place("layers"), "use fewer inputs or smaller layers")
    return network
