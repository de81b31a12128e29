"""A data set -> its fitted pipeline, and its network with the number of inputs that the pipeline gives."""

from dataclasses import replace
from typing import Literal, NamedTuple

from nnspec.dataset.dataset import Dataset
from nnspec.features.encoding import Settings
from nnspec.features.pipeline import input_width, learn, lower_outputs
from nnspec.features.targets import refuse_out_of_reach
from nnspec.ir.columns import Pipeline
from nnspec.ir.network import Matrix, Network, Random
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import write_name
from nnspec.support import limits
from nnspec.support.diagnostics import SpecError, error
from nnspec.support.wording import listing, plural


class Fitted(NamedTuple):
    pipeline: Pipeline
    network: Network
    notes: tuple[str, ...] = ()  # the data set's, then what learning filled or left out


def stated_pipeline(dataset: Dataset) -> Pipeline:
    """The schema, and whatever the spec fixes."""
    schema, columns = dataset.schema, dataset.spec.columns
    return Pipeline(schema.inputs, schema.outputs, schema.header, columns.polynomial, columns.decision)


def settings_of(dataset: Dataset) -> Settings:
    layers = dataset.network.layers
    scale = scale_of(dataset.spec, dataset.network)
    activation, loss = layers[-1].activation, dataset.network.loss
    assert activation and loss
    return Settings(scale, dataset.open_layers or len(layers) > 1, activation, loss.rules.scales_targets)


def scale_of(spec: SpecIR, network: Network) -> Literal["auto", "standard", "none"]:
    starts = network.starts
    return spec.columns.scale or ("auto" if all(weights == Random() for weights in starts) else "none")


def fit_pipeline(dataset: Dataset) -> Fitted:
    """Learns from the training rows alone. A trained model's pipeline stays as it is."""
    spec, table, pipeline = dataset.spec, dataset.train, stated_pipeline(dataset)
    notes: list[str] = []
    if dataset.pipeline:
        pipeline = dataset.pipeline
    elif table is None or spec.trained:
        _require_categories(spec, pipeline)
    else:
        try:
            pipeline, notes = learn(pipeline, table, settings_of(dataset))
        except SpecError as fault:
            raise fault.at(spec.place("polynomial", "data")) from None
    activation, loss = dataset.network.layers[-1].activation, dataset.network.loss
    if table is not None and activation and loss and (loss.rules.targets or not dataset.any_target):
        for column in pipeline.outputs:
            refuse_out_of_reach(table, column, activation, spec.place("layers", "loss"))
    return Fitted(pipeline, sized(spec, dataset.network, pipeline), (*dataset.notes, *notes))


def _require_categories(spec: SpecIR, pipeline: Pipeline) -> None:
    for column in pipeline.inputs:
        if column.kind == "categories" and column.categories is None:
            cause = f"there are no training rows to learn the categories of {write_name(column.name)} from"
            fix = "add `data`, or list them in its `column` line"
            raise error(cause, spec.place(f"column {column.name}"), fix)


def stated_width(network: Network) -> int | None:
    """The number of input units, where `layers` or the weights give it."""
    first = network.layers[0].weights if network.layers else None
    return first.values.shape[1] - 1 if isinstance(first, Matrix) else network.inputs


def sized(spec: SpecIR, network: Network, pipeline: Pipeline) -> Network:
    """With an input for each of the pipeline's units."""
    try:
        width = input_width(pipeline)
    except SpecError as fault:
        raise fault.at(spec.place("polynomial")) from None
    if pipeline.decision:
        try:
            lower_outputs(pipeline, network.layers[-1])
        except SpecError as fault:
            raise fault.at(spec.place("decide")) from None
    if (stated := stated_width(network)) not in (None, width):
        names = [
            write_name(column.name)
            + (f" ({len(column.categories):,} categories)" if column.categories else "")
            + "".join(f" (with `{clause.keyword}`)" for clause in column.encodings)
            for column in pipeline.inputs
        ]
        products = f"`polynomial {pipeline.polynomial.degree}` of " if pipeline.polynomial else ""
        given = f"{width:,}: {products}{listing(names, 10)}"
        cause = f"the network has {plural(stated or 0, 'input')}, but the data gives {given}"
        fix = "pick the columns with `inputs` or `ignore`"
        if not isinstance(network.layers[0].weights, Matrix):
            fix = f"start `layers` with {width} or `auto`, or {fix}"
        raise error(cause, spec.place("layers", "weights"), fix)
    network = replace(network, inputs=width)
    if network.weight_count > limits.WEIGHTS:
        count = plural(network.weight_count, "weight")
        cause = f"with {plural(width, 'input')} the network has {count}; the limit is {limits.WEIGHTS:,}"
        raise error(cause, spec.place("layers"), "use fewer inputs or smaller layers")
    return network
