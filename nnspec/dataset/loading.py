"""A spec's paths -> tables and weights."""

from dataclasses import replace

import numpy as np

from nnspec.dataset.generated import generate
from nnspec.ir.network import Layer, Matrix, Network, WeightsFile
from nnspec.ir.sources import File, Generated, Reading, Rows
from nnspec.ir.spec import SpecIR
from nnspec.language.reading import inherit
from nnspec.maths.activations import SIGMOID
from nnspec.support import limits
from nnspec.support.diagnostics import SpecError, error
from nnspec.support.wording import listing, plural
from nnspec.tables.formats.objects import from_rows
from nnspec.tables.matching import rename
from nnspec.tables.table import Table


def load_rows(spec: SpecIR, file: File | Rows | Generated) -> Table:
    if isinstance(file, Generated):
        return replace(generate(file, spec.recipe.seed), origin=f"data {file.shape}")
    if isinstance(file, Rows):
        return _written_rows(spec, file)
    from nnspec.tables.formats.files import read_table

    try:
        table = read_table(spec.folder / file.path, reading_for(spec, file.reading), *header_hints(spec))
    except SpecError as fault:
        keyword = {spec.sources.test: "test", spec.sources.validate: "validate"}.get(file, "data")
        raise fault.at(spec.place(keyword)) from None
    data, own = spec.sources.data, file.reading.missing
    if own and isinstance(data, File) and (replaced := [w for w in data.reading.missing if w not in own]):
        return replace(table, not_missing=tuple(replaced))
    return table


def header_hints(spec: SpecIR) -> tuple[tuple[str, ...] | None, tuple[str, ...]]:
    """The `header` and `known` that a reader takes. A model's header is only its training file's layout."""
    columns = spec.columns
    described = tuple(column.name for column in columns.described)
    references = (*columns.inputs, *columns.outputs, *columns.ignored, *described, *(columns.header or ()))
    references += tuple(
        name for name in (spec.sources.group, spec.sources.order) if name not in (None, "none")
    )
    known = tuple(dict.fromkeys(name for name in references if isinstance(name, str)))
    is_complete = bool(columns.inputs) and described == columns.inputs + columns.outputs
    is_layout = spec.trained or (is_complete and columns.header != ())
    return None if is_layout else columns.header, known


def reading_for(spec: SpecIR, reading: Reading) -> Reading:
    """Another file inherits the options of `data`."""
    data = spec.sources.data
    return inherit(reading, data.reading) if isinstance(data, File) else reading


def _written_rows(spec: SpecIR, rows: Rows) -> Table:
    """Rows in a spec hold the inputs in the order that it names them."""
    table = from_rows(rows, str(spec.place("data") or "data"))
    inputs = [name for name in spec.columns.inputs if isinstance(name, str)]
    if len(inputs) != len(table.columns) - table.outputs or spec.columns.header:
        return table
    return rename(table, dict(zip(table.columns, inputs, strict=False)))


def load_weights(spec: SpecIR, network: Network) -> Network:
    """With matrices in place of weights files. A file also gives the sizes that the spec leaves open."""
    starts = network.starts
    paths = {start.path for start in starts if isinstance(start, WeightsFile)}
    if not paths:
        return network
    from nnspec.tables.formats.files import read_arrays

    try:
        files = {path: read_arrays(spec.folder / path) for path in paths}
        layers = list(network.layers) or _layers_in(*files.items())
        fan_in = network.inputs
        for number, layer in enumerate(layers, 1):
            if isinstance(layer.weights, WeightsFile):
                path = layer.weights.path
                theta = _theta(path, files[path], f"Theta{number}", layer.size, fan_in, network.biases)
                layers[number - 1] = replace(layer, size=len(theta), weights=Matrix(theta))
            fan_in = layers[number - 1].size
    except SpecError as fault:
        raise fault.at(spec.place("weights")) from None
    return replace(network, layers=tuple(layers))


def _layers_in(file: tuple[str, dict[str, np.ndarray]]) -> list[Layer]:
    path, arrays = file
    count = 1
    while f"Theta{count + 1}" in arrays:
        count += 1
    return [
        Layer(None, SIGMOID if number < count else None, WeightsFile(path)) for number in range(1, count + 1)
    ]


def _theta(
    path: str, arrays: dict[str, np.ndarray], name: str, units: int | None, fan_in: int | None, biases: bool
) -> np.ndarray:
    if name not in arrays:
        raise error(f"{path} has no {name}", fix=f"it holds {listing(list(arrays)) or 'no arrays'}")
    theta = np.atleast_2d(arrays[name])
    if theta.ndim != 2 or theta.dtype.kind not in "biuf" or not theta.size or not np.isfinite(theta).all():
        raise error(f"{name} in {path} is not a matrix of finite numbers")
    if theta.size > limits.WEIGHTS:
        raise error(f"{name} in {path} has {plural(theta.size, 'weight')}; the limit is {limits.WEIGHTS:,}")
    needed = (units or theta.shape[0], fan_in + biases if fan_in else theta.shape[1])
    if theta.shape != needed:
        fix = "transpose it" if theta.shape[::-1] == needed else "change `layers` to match"
        cause = "{} in {} is {} x {}, but its layer needs {} x {}".format(name, path, *theta.shape, *needed)
        bias = "the bias first" if biases else "no bias under `bias none`"
        raise error(cause, fix=f"{fix}: a Theta has a row per unit, with {bias}")
    return theta if biases else np.insert(theta, 0, 0, axis=1)
