"""The draft's `logic` and `data truth` -> layers, rows and the names of their columns."""

from collections.abc import Collection, Sequence

from nnspec.ir.network import Layer, Matrix
from nnspec.ir.sources import Rows
from nnspec.ir.spelling import write_name
from nnspec.language.draft import Draft, NamedFormula
from nnspec.language.formulas import check_table_size
from nnspec.language.layers import check_weight_count
from nnspec.language.tokens import Fault, shown, unknown
from nnspec.maths.activations import SIGMOID
from nnspec.maths.logic import Circuit, input_rows, truth_values, variables_of


def expand_logic(draft: Draft) -> None:
    if not draft.logic:
        return
    for keyword in ("layers", "weights", "bias", "member"):
        if keyword in draft.statements:
            cause = f"`logic` builds the layers and weights, so there can be no `{keyword}`"
            raise Fault(cause, draft.token(keyword), "remove one of the two")
    earlier: set[str] = set()
    for name, output in draft.logic.items():
        for token in output.variables:
            if token.plain in draft.logic and token.plain not in earlier:
                fix = "a formula may use only inputs and the outputs of earlier `logic` statements"
                raise Fault(f"{token} is used before it is defined", token, fix)
        earlier.add(name)
    inputs = _inputs(draft, list(draft.logic.values()), draft.logic)
    if list(draft.columns.setdefault("outputs", tuple(draft.logic))) != list(draft.logic):
        fix = "remove `outputs`: they are the `logic` statements, in order"
        raise Fault("these are not the outputs that `logic` defines", draft.token("outputs"), fix)

    circuit = Circuit(inputs, {name: output.formula for name, output in draft.logic.items()})
    check_weight_count(circuit.sizes, draft.token("logic"))
    precision = draft.network.get("precision", "float64")
    layers = tuple(Layer(len(theta), SIGMOID, Matrix(theta, precision)) for theta in circuit.thetas())
    draft.network.update(inputs=len(inputs), layers=layers)


def expand_truth(draft: Draft) -> None:
    if not (truth := draft.truth):
        return
    variables = variables_of(truth.formula)
    unnamed = tuple(f"x{number}" for number in range(1, len(variables) + 1))
    if set(variables) == set(unnamed):  # x1 meets the first weight, wherever the formula has it
        draft.columns.setdefault("inputs", unnamed)
    inputs = _inputs(draft, [truth], ())
    check_table_size(inputs, draft.token("data"))
    if truth.name:
        if truth.name.plain in inputs:
            raise Fault(f"{truth.name} is both an input and the output", truth.name, "choose another name")
        if draft.columns.setdefault("outputs", (truth.name.plain,)) != (truth.name.plain,):
            raise Fault(f"{truth.name} is not the spec's one output", truth.name, "use the same name in both")
    rows = input_rows(len(inputs)).astype(float).tolist()
    values = truth_values(truth.formula, inputs).astype(float).tolist()
    draft.sources["data"] = Rows(tuple(map(tuple, rows)), tuple(zip(values)))


def _inputs(draft: Draft, formulas: Sequence[NamedFormula], outputs: Collection[str]) -> tuple[str, ...]:
    """Those that `inputs` lists, or else the formulas' variables, which then become the spec's inputs."""
    used = dict.fromkeys(name for each in formulas for name in variables_of(each.formula))
    inputs = draft.columns.setdefault("inputs", tuple(name for name in used if name not in outputs))
    for name in inputs:
        if not isinstance(name, str):
            fix = "list the formula's variables by name"
            raise Fault("a formula's inputs have no positions", draft.token("inputs"), fix)
        if name in outputs:
            raise Fault(f"{shown(name)} is both an input and an output", draft.token("inputs"), "rename one")
    known = {*inputs, *outputs}
    for token in (token for each in formulas for token in each.variables):
        if token.plain not in known:
            raise unknown(f"{token} is not one of the inputs", token, map(write_name, inputs))
    return inputs
