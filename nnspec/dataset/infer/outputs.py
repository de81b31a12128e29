"""Output columns + the training rows -> their kinds and labels, the last layer and the loss."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from nnspec.dataset.infer.kinds import FEW_VALUES, are_codes, are_versions, is_text, with_aliases
from nnspec.features.primitives import BINARY, ONE_HOT
from nnspec.ir.columns import Column
from nnspec.ir.network import Layer, Network, Random, Zeros
from nnspec.ir.spec import SpecIR
from nnspec.ir.spelling import name_listing, quoted, write_name
from nnspec.maths.activations import LINEAR, SIGMOID, SOFTMAX, Activation
from nnspec.maths.losses import CROSS_ENTROPY, SQUARED
from nnspec.support import limits
from nnspec.support.diagnostics import error
from nnspec.support.wording import listing, plural
from nnspec.tables.cells.spelling import key_of, spell
from nnspec.tables.cells.values import (
    LARGEST,
    are_inexact,
    cells_of,
    distinct_values,
    not_a_number,
    numbers_of,
    refuse_infinite,
    tally,
    with_format,
)
from nnspec.tables.table import Table, Words

# What a spreadsheet or a database leaves where it has no value.
_NO_VALUE = re.compile(r"#.+[!?A]|NULL|\\N|<NA>|[(\[](?i:null)[)\]]|nan|n/a")
_NO_NUMBER = re.compile(r"none|nil|unknown|unk|err|error|tb[acd]|pending|n\.?[dk]\.?|\W+|x+", re.I)


def last_layer(network: Network) -> Layer:
    return network.layers[-1] if network.layers else Layer(None, None, network.start)


def with_last_layer(network: Network, size: int, activation: Activation) -> Network:
    layers = (*network.layers[:-1], Layer(size, activation, last_layer(network).weights))
    loss = network.loss or (CROSS_ENTROPY if activation in (SIGMOID, SOFTMAX) else SQUARED)
    return replace(network, layers=layers, loss=loss)


def typed_outputs(
    spec: SpecIR,
    table: Table,
    columns: tuple[Column, ...],
    inputs: Sequence[Column] = (),
    notes: list[str] | None = None,
) -> tuple[tuple[Column, ...], Network]:
    """The spec's weights files must have been loaded, since they may give the last layer's size."""
    last, notes = last_layer(spec.network), [] if notes is None else notes
    if len(columns) > 1 and last.activation != LINEAR and _are_one_hot(table, columns):
        outputs = [replace(column, kind="categories", categories=ONE_HOT) for column in columns]
    else:
        outputs = [_with_kind(spec, table, column, len(columns), inputs, notes) for column in columns]
    activation = last.activation or _default_activation(spec.network, outputs)
    if activation == LINEAR and last.activation is None and len(columns) > 1:
        # One quantity makes the layer linear, and then two-valued numbers beside it are quantities too.
        outputs = [
            kind if column.kind or is_text(cells_of(table, column)) else replace(column, kind="quantity")
            for column, kind in zip(columns, outputs, strict=True)
        ]
    size = _size(spec, outputs, activation)
    if activation == SOFTMAX and len(outputs) > 1 and outputs[0].categories != ONE_HOT:
        _require_shares(spec, table, outputs)
    return tuple(with_format(table, column) for column in outputs), with_last_layer(
        spec.network, size, activation
    )


def _are_one_hot(table: Table, columns: tuple[Column, ...]) -> bool:
    total = np.zeros(table.rows)
    for column in columns:
        if column.kind == "quantity" or is_text(cells_of(table, column)):
            return False
        values = numbers_of(table, column)
        if not ((values == 0) | (values == 1)).all():
            return False
        total += values
    return bool((total == 1).all())


def _with_kind(
    spec: SpecIR, table: Table, column: Column, columns: int, inputs: Sequence[Column], notes: list[str]
) -> Column:
    last = last_layer(spec.network)
    units = last.size if columns == 1 else None
    if column.categories:
        return replace(column, kind="categories")
    if column.kind != "categories":
        cells = cells_of(table, column)
        if column.kind is None and isinstance(cells, Words) and is_text(cells):
            _refuse_stray_word(table, column, cells)
            if last.activation == LINEAR:
                cause = f"{write_name(column.name)} holds text, but a `linear` output fits a quantity"
                raise error(cause, spec.place("layers"), "end the network with `auto softmax`")
        elif not (
            _are_labels(table, column, last, inputs) or _numbers_are_classes(spec, table, column, columns)
        ):
            return replace(column, kind="quantity")
        if isinstance(cells, Words) or cells.written:
            column = with_aliases(table, column, inputs, notes)
    column = replace(column, kind="categories")
    return replace(column, categories=_labels(spec, table, column, units))


def _refuse_stray_word(table: Table, column: Column, cells: Words) -> None:
    """A word for no value would become a class."""
    used = np.flatnonzero(cells.counts())
    words = used[np.isnan(cells.numbers[used])].tolist()
    stray = [index for index in words if _NO_VALUE.fullmatch(cells.words[index])]
    if len(words) < len(used) and all(i in stray or _NO_NUMBER.fullmatch(cells.words[i]) for i in words[:20]):
        raise not_a_number(table, column, int(np.argmax(cells.codes == words[0])), cells.words[words[0]])
    if stray and len(used) > 2:
        name, word = write_name(column.name), quoted(cells.words[stray[0]])
        fix = (
            f"add `missing {word}` after the file's path; if it is a class, write `column {name} categories`"
        )
        row = int(np.argmax(cells.codes == stray[0]))
        raise error(f"{name} is {word} here, which looks like a missing value", table.place(row), fix)


def _are_labels(table: Table, column: Column, last: Layer, inputs: Sequence[Column]) -> bool:
    """Whether their spelling shows that these numbers are no amounts."""
    if column.kind or last.activation == LINEAR or last.size == 1:
        return False
    if are_codes(table, column):
        return len(tally(table, column)) <= max(FEW_VALUES, table.rows / 5)
    return are_versions(table, column, inputs)


def _numbers_are_classes(spec: SpecIR, table: Table, column: Column, columns: int) -> bool:
    last = last_layer(spec.network)
    values = distinct_values(numbers_of(table, column))
    if max(-float(values[0]), float(values[-1])) >= LARGEST:
        refuse_infinite(table, column, numbers_of(table, column))
    if column.kind == "quantity" or last.activation == LINEAR:
        return False
    if last.activation == SOFTMAX:
        return columns == 1
    count = (
        len(tally(table, column)) if are_inexact(values) and len(values) <= limits.CLASSES else len(values)
    )
    if count == 2 or (count == 1 and values[0] in (0, 1)):
        return True
    if columns == 1 and last.size and last.size > 1:
        return count == last.size or _numbered(values.tolist(), last.size) is not None
    if last.activation is None and count <= 4:
        _refuse_stray_number(table, column, numbers_of(table, column))
    is_unbounded = last.activation and (last.activation.bounds or (0, np.inf))[1] == np.inf
    if last.size is None and not is_unbounded and 3 <= count <= FEW_VALUES and not (values % 1).any():
        name = write_name(column.name)
        cause = (
            f"{name} holds {count} whole numbers from {spell(values[0])} to {spell(values[-1])}, "
            "which could be classes or a quantity"
        )
        fix = f"write `column {name} categories` or `column {name} quantity`"
        raise error(cause, spec.place("outputs", "data"), fix)
    return False


def _refuse_stray_number(table: Table, column: Column, values: np.ndarray) -> None:
    """One -99 or 0.5 among zeros and ones would make them a quantity. A 2 may be a count."""
    others = np.flatnonzero((values != 0) & (values != 1))
    if 0 < len(others) <= table.rows / 30 and 2 not in values[others] and 0 in values and 1 in values:
        name, cell = write_name(column.name), spell(values[others[0]])
        fix = (
            f"correct the cell, or write `column {name} missing {cell}`; "
            f"if it is right, write `column {name} categories` or `column {name} quantity`"
        )
        cause = f"{name} is 0 or 1 in {table.rows - len(others):,} rows, but this row has {cell}"
        raise error(cause, table.place(int(others[0])), fix)


def _numbered(keys: list[float | str], units: int) -> range | None:
    """1..K, or failing that 0..K-1, if it holds all these values."""
    for numbers in (range(1, units + 1), range(units)):
        if all(not isinstance(key, str) and key % 1 == 0 and int(key) in numbers for key in keys):
            return numbers
    return None


def _labels(spec: SpecIR, table: Table, column: Column, units: int | None) -> tuple[str, ...]:
    labels, name = tuple(tally(table, column)), write_name(column.name)
    place = spec.place(f"column {column.name}", "outputs", "data")
    if len(labels) > limits.CLASSES or (
        len(labels) > max(FEW_VALUES, 0.9 * table.rows) and len(labels) != units
    ):
        if getattr(table.columns[str(column.name)], "dates", False):
            raise error(
                f"{name} holds dates, which cannot be predicted",
                place,
                "name the column to predict with `outputs`",
            )
        cause = f"{name} has {len(labels):,} values in {plural(table.rows, 'row')}, too many to be classes"
        raise error(
            cause, place, "name the column to predict with `outputs`; a quantity needs a `linear` output"
        )
    if len(labels) < max(units or 0, 2):
        spelled = {key_of(label): label for label in labels}
        numbers = _numbered(list(spelled), units) if units and units > 1 else None
        if len(labels) == 1 and not numbers and key_of(labels[0]) in (0, 1):
            numbers = range(len(BINARY))
        if numbers:
            return tuple(spelled.get(number, str(number)) for number in numbers)
    if len(labels) == 1:
        cause = f"{name} is {quoted(labels[0])} in every training row, so there is nothing to tell apart"
        raise error(cause, place, "add rows of another class, or name another column with `outputs`")
    return labels


def _default_activation(network: Network, outputs: list[Column]) -> Activation:
    if any(column.categories is None for column in outputs):
        is_fresh = isinstance(last_layer(network).weights, Random | Zeros)
        return (network.loss or SQUARED).rules.link if is_fresh else SIGMOID
    labels = outputs[0].categories or ()
    is_one_of_many = labels == ONE_HOT or (len(outputs) == 1 and len(labels) > 2)
    return SOFTMAX if is_one_of_many and not network.layers else SIGMOID


def output_units(outputs: Sequence[Column], two_for_two: bool) -> int:
    """One for each quantity and each class. Two classes share one, unless a lone output is to have two."""
    counts = [len(column.categories or ONE_HOT) for column in outputs]
    return 2 if two_for_two and counts == [2] else sum(1 if count == 2 else count for count in counts)


def _size(spec: SpecIR, outputs: list[Column], activation: Activation) -> int:
    stated = last_layer(spec.network).size
    size = output_units(outputs, two_for_two=stated == 2 or activation == SOFTMAX)
    name, labels = write_name(outputs[0].name), outputs[0].categories
    if stated not in (None, size):
        need = f"the outputs ({name_listing(column.name for column in outputs)}) need {size:,}"
        if len(outputs) == 1 and labels:
            need = f"{name} has {len(labels):,} classes ({listing(labels)})"
        elif len(outputs) == 1:
            need = f"{name} is one quantity"
        cause = f"the last layer has {plural(stated or 0, 'unit')}, but {need}"
        raise error(cause, spec.place("layers"), f"end `layers` with {size} or `auto`")
    if activation == SOFTMAX and size == 1:
        cause = f"{name} is a quantity, and one softmax unit is always 1"
        raise error(cause, spec.place("layers"), "end the network with `linear`")
    return size


def _require_shares(spec: SpecIR, table: Table, outputs: list[Column]) -> None:
    fix = "end the network with `sigmoid` to predict each output by itself"
    if any(column.categories for column in outputs):
        raise error("softmax picks one class, but there are several outputs", spec.place("layers"), fix)
    total = np.array([numbers_of(table, column) for column in outputs], np.float64).sum(axis=0)
    wrong = np.abs(total - 1) > 1e-6
    if wrong.any():
        row = int(wrong.argmax())
        raise error(
            f"softmax outputs add up to 1, but this row's add up to {total[row]:g}", table.place(row), fix
        )
