"""A model's input steps -> the ONNX graph's inputs, and the operators that make them the network's units."""

import math
from itertools import groupby, zip_longest

import numpy as np

from nnspec.exporters.lookups import fill_code, number_codes, number_swaps, takes_text, text_codes
from nnspec.exporters.onnx.graph import ML, Graph
from nnspec.features.primitives import Affine, InputStep, OneHot, by_role
from nnspec.ir.columns import Column
from nnspec.ir.network import Network
from nnspec.ir.spec import Spec
from nnspec.tables.cells import UNSEEN

# float32 rounds a value that is this many spreads from zero by less than 0.00003 of a spread.
_FARTHEST = 500
_FARTHEST_WHOLE = 20_000  # for columns that seem to hold whole numbers, such as years, which are not rounded
_EXACT_WHOLE = 2**24
_CLIP_REACH = 1e18  # its square is still a float32


def fits_float32(center: float, spread: float, farthest: float = _FARTHEST) -> bool:
    return 1e-30 < abs(spread) < 1e30 and abs(center) <= farthest * abs(spread)


def need_double(spec: Spec, steps: tuple[InputStep, ...]) -> list[str]:
    """The inputs that would lose something that matters as float32."""
    is_delicate = _is_delicate(spec.network)
    return [
        step.name
        for step, column in zip(steps, by_role(spec.columns)[0], strict=True)
        if not takes_text(step) and (not _survives(step, column) or (is_delicate and not column.range))
    ]


def _is_delicate(network: Network) -> bool:
    """Whether the weights of a float64 network hint at inputs that must not be rounded."""
    first, formula = np.abs(network.thetas[0]), network.activations[0].formula
    jumps = formula is not None and any(step.operation in ("step", "pick") for step in formula.steps)
    largest = first[:, 1:].max(axis=0)
    is_extreme = first.max() > _FARTHEST or ((largest > 0) & (largest < 1e-30)).any()
    return network.precision != "float32" and bool(jumps or is_extreme)


def _survives(step: InputStep, column: Column) -> bool:
    if isinstance(step, OneHot):
        keys = np.array(list(number_codes(step)))
        return np.abs(keys).max() < _EXACT_WHOLE and len(set(keys.astype(np.float32))) == len(keys)
    if column.range is None:
        return fits_float32(step.center, step.scale)
    low, high = column.range
    size = max(abs(low), abs(high))
    is_whole = low % 1 == high % 1 == 0 and size < _EXACT_WHOLE
    spread = min(abs(step.scale), high - low or math.inf)
    offset = max(abs(step.center), low, -high)
    return size < 1e30 and fits_float32(offset, spread, _FARTHEST_WHOLE if is_whole else _FARTHEST)


def input_units(graph: Graph, steps: tuple[InputStep, ...], given: str, precision: str) -> str:
    """`given` is the type of the numbers that are fed."""
    matrix = None if any(map(takes_text, steps)) else graph.take(graph.fresh("X"), given, len(steps))

    def cells(start: int, count: int) -> str:
        if matrix is not None:
            return graph.columns(matrix, len(steps), start, count)
        run = steps[start : start + count]
        return graph.joined([graph.take(step.name, object if takes_text(step) else given, 1) for step in run])

    parts, position = [], 0
    for _, group in groupby(steps, lambda step: isinstance(step, Affine) or step.name):
        run = list(group)
        values = cells(position, len(run))
        if isinstance(run[0], OneHot):
            parts.append(graph.cast(_one_hot(graph, run[0], values, given), bool, precision))
        else:
            quantities = [step for step in run if isinstance(step, Affine)]
            parts.append(_scaled(graph, quantities, values, given, precision))
        position += len(run)
    return graph.joined(parts)


def _scaled(graph: Graph, steps: list[Affine], cells: str, given: str, precision: str) -> str:
    is_plain = given == precision == "float32" and all(fits_float32(s.center, s.scale) for s in steps)
    working = "float32" if is_plain else "float64"
    apply, x = graph.apply, graph.cast(cells, given, working)

    def row(values: list[float], name: str) -> str:
        return graph.constant(values, working, f"{name}{steps[0].unit or ''}")

    for swaps in zip_longest(*(number_swaps(step).items() for step in steps), fillvalue=(math.nan, 0.0)):
        sources, targets = zip(*swaps, strict=True)
        matches = apply("Equal", cells, graph.constant(sources, given))
        x = apply("Where", matches, graph.constant(targets, working), x)
    if any(step.fill is not None for step in steps):
        fills = [math.nan if step.fill is None else step.fill for step in steps]
        x = apply("Where", apply("IsNaN", x), row(fills, "fill"), x)
    if any(step.center for step in steps):
        x = apply("Sub", x, row([step.center for step in steps], "center"))
    if any(step.scale != 1 for step in steps):
        x = apply("Div", x, row([step.scale for step in steps], "scale"))
    if any(step.clip for step in steps):
        x = graph.bounded(x, _CLIP_REACH, working)
        softness = row([step.clip**-2 if step.clip else 0.0 for step in steps], "softness")
        growth = apply("Mul", apply("Mul", x, x), softness)
        x = apply("Div", x, apply("Sqrt", apply("Add", growth, graph.constant(1, working))))
    return graph.cast(x, working, precision)


def _one_hot(graph: Graph, step: OneHot, cells: str, given: str) -> str:
    apply = graph.apply
    if takes_text(step):
        table = text_codes(step)
        lookup = {"keys_strings": list(table), "values_int64s": list(table.values()), "default_int64": UNSEEN}
        codes = apply("LabelEncoder", cells, domain=ML, **lookup)
    else:
        numbers = number_codes(step)
        matches = [apply("Equal", cells, graph.constant(list(numbers), given)), apply("IsNaN", cells)]
        # At most one matches, so the product picks its code, counted from UNSEEN.
        offsets = graph.constant(np.array([[*numbers.values(), fill_code(step)]]).T - UNSEEN, np.float32)
        found = apply("MatMul", graph.cast(graph.joined(matches), bool, np.float32), offsets)
        codes = apply("Add", graph.cast(found, np.float32, np.int64), graph.constant(UNSEEN, np.int64))
    return apply("Equal", codes, graph.constant(np.arange(len(step.categories)), np.int64))
