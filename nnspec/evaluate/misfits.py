"""An expectation + a settled spec -> where it meets the network's columns, or why it cannot."""

from collections.abc import Sequence

from nnspec.dataset import Dataset
from nnspec.diagnostics import Diagnostic, SpecError, error, plural
from nnspec.features.primitives import by_role
from nnspec.ir.expectations import Expectation, ExpectMeasure, ExpectRow, ExpectTruth
from nnspec.ir.spec import Spec
from nnspec.ir.spelling import write_name
from nnspec.tables.readers.names import folded
from nnspec.tables.spelling import listing

_OF_CLASSES = ("accuracy", "log_loss", "auc")


def refuse_misfits(dataset: Dataset) -> None:
    """Finds, before any training, the spec's own expectations that no weights could meet."""
    faults: list[Diagnostic] = []
    for expectation in dataset.spec.expectations:
        try:
            _require_fit(expectation, dataset)
        except SpecError as fault:
            faults += fault.at(expectation.span).diagnostics
    if faults:
        raise SpecError(*faults)


def _require_fit(expectation: Expectation, dataset: Dataset) -> None:
    spec = dataset.spec
    match expectation:
        case ExpectRow():
            require_row_fits(expectation, spec)
        case ExpectTruth(variables=variables, output=output):
            positions_of(variables, tuple(map(str, spec.columns.inputs)))
            output_called(output, tuple(map(str, spec.columns.outputs)))
        case ExpectMeasure(rows=rows, measure=measure):
            if rows == "test" and dataset.test is None:
                raise no_rows(rows)
            wants_classes, outputs = measure in _OF_CLASSES, by_role(spec.columns)[1]
            if not any(bool(column.categories) == wants_classes for column in outputs):
                kind, others = ("a quantity", "rmse or r2") if wants_classes else ("classes", "accuracy")
                raise error(
                    f"{measure} does not apply, since the network predicts {kind}", fix=f"use {others}"
                )


def no_rows(rows: str) -> SpecError:
    return error(f"there are no {rows} rows", fix="add `data`" if rows == "train" else f"add `{rows} 20%`")


def require_row_fits(row: ExpectRow, spec: Spec) -> None:
    """A class may also be written a unit at a time."""
    inputs, outputs = spec.columns.inputs, spec.columns.outputs
    if len(row.inputs) != len(inputs):
        cause = f"this row has {plural(len(row.inputs), 'input')}, but the network takes {len(inputs)}"
        raise error(cause, fix=f"give {_listed(inputs)}")
    units = spec.network.layers[-1].size
    if len(row.outputs) != len(outputs) and not (len(outputs) == 1 and len(row.outputs) == units):
        cause = f"this row has {plural(len(row.outputs), 'output')}, but the network gives {len(outputs)}"
        raise error(cause, fix=f"give {_listed(outputs)}")


def positions_of(variables: tuple[str, ...], names: tuple[str, ...]) -> list[int]:
    """By name; or, where the network shares no name with the formula, by x1, x2, ... or in order of use."""
    wanted, numbered = list(map(folded, variables)), [f"x{number + 1}" for number in range(len(names))]
    known = list(map(folded, names))
    if set(wanted) <= set(known):
        return [known.index(name) for name in wanted]
    if not set(wanted) & set(known):
        if set(wanted) <= set(numbered):
            return [numbered.index(name) for name in wanted]
        if known == numbered and len(wanted) == len(names):
            return list(range(len(names)))
    unknown = next(variable for variable in variables if folded(variable) not in known)
    raise error(f"the network has no input {write_name(unknown)}", fix=f"its inputs are {_listed(names)}")


def output_called(name: str | None, outputs: tuple[str, ...]) -> str:
    """A lone output answers to any name, if its own or the one asked for is just y or h."""
    by_name = {folded(each): each for each in outputs}
    if name is not None and folded(name) in by_name:
        return by_name[folded(name)]
    if len(outputs) == 1 and (name is None or {"y", "h"} & {folded(name), *by_name}):
        return outputs[0]
    cause = f"the network has no output {write_name(name)}" if name else "the network has several outputs"
    raise error(cause, fix=f"name one of {_listed(outputs)}: `expect truth NAME = ...`")


def _listed(names: Sequence[str | int]) -> str:
    return listing(list(map(write_name, names)))
