"""A bound spec with weights -> one C header that holds the whole pipeline, from cells to predictions."""

import re
import zlib
from itertools import groupby
from pathlib import Path
from string import Template

from nnspec.diagnostics import error
from nnspec.exporters import lookups
from nnspec.exporters.c import templates
from nnspec.exporters.c.self_test import self_test_fields
from nnspec.exporters.c.syntax import braced, function_body, number, numbers, remark, rows, string
from nnspec.exporters.lookups import takes_text
from nnspec.features.primitives import BINARY, Affine, Argmax, Lowered, OneHot, OutputStep, Quantity, lower
from nnspec.ir.network import Network
from nnspec.ir.spec import Spec
from nnspec.ir.writer import layers_statement
from nnspec.maths.activations import LINEAR
from nnspec.tables.cells import UNSEEN
from nnspec.tables.readers.cell_text import MISSING
from nnspec.tables.spelling import listing, quoted, typed_labels
from nnspec.version import VERSION

_PREFIX = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_STACK_BYTES = 4096  # the usage comment keeps a larger result off the stack
_SHOWN_CELLS = 8


class _Source:
    """Collects the definitions, each once and in order, and the statements of the predict function."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.definitions: dict[str, None] = {}
        self.statements: list[str] = []

    def render(self, template: str, **fields: object) -> str:
        codes = {"unseen": UNSEEN, "no_fill": lookups.NO_FILL, "exact": len(MISSING)}
        return Template(template).substitute(fields, p=self.prefix, P=self.prefix.upper(), **codes)

    def define(self, template: str, **fields: object) -> None:
        self.definitions[self.render(template, **fields)] = None

    def table(self, kind: str, name: str, initializer: str) -> str:
        self.definitions[f"static const {kind} {self.prefix}_{name}[] = {initializer};\n"] = None
        return f"{self.prefix}_{name}"


def header_file(spec: Spec, path: Path, self_test: bool, prefix: str | None) -> tuple[bytes, list[str]]:
    network, steps = spec.network, lower(spec.columns, spec.network)
    source = _Source(_checked_prefix(prefix, path))
    _encode(source, steps)
    _forward(source, network)
    _decode(source, steps)
    texts = sum(map(takes_text, steps.inputs))
    parameters = ["const double *numbers"] * (texts < len(steps.inputs))
    parameters += ["const char *const *texts"] * bool(texts)
    body = "\n".join("    " + statement for statement in source.statements)
    source.define(templates.PREDICT, parameters=", ".join(parameters), body=body)
    notes = [f"call {source.prefix}_predict; the comment at the top shows how"]
    if self_test:
        source.define(templates.SELF_TEST, **self_test_fields(spec))
        notes.append(f"{source.prefix}_self_test() returns 0 where the compiled code agrees with nnspec")
    code = "\n".join(source.definitions)
    header = f"{_opening(source, spec, steps, path, code)}\n{code}\n#endif\n"
    return header.encode(), notes + lookups.word_notes(steps.inputs)


def _checked_prefix(prefix: str | None, path: Path) -> str:
    if prefix is None:
        stem = "_".join(re.findall(r"[A-Za-z0-9]+", path.stem))
        return stem if _PREFIX.fullmatch(stem) else f"model_{stem}".rstrip("_")
    if not _PREFIX.fullmatch(prefix):
        fix = "use a letter, then letters, digits and underscores"
        raise error(f"{quoted(prefix)} cannot start a name in C", fix=fix)
    return prefix.rstrip("_")


def _encode(source: _Source, steps: Lowered) -> None:
    """Consecutive quantities share one loop, unless they have values to swap."""
    column, given = 0, {False: 0, True: 0}  # how many numbers and texts have been read
    for _, group in groupby(
        steps.inputs, lambda step: (isinstance(step, Affine) and not lookups.number_swaps(step)) or step.name
    ):
        run = list(group)
        position = given[takes_text(run[0])]
        if isinstance(run[0], OneHot):
            _encode_category(source, run[0], column, position)
        else:
            _encode_quantities(source, [step for step in run if isinstance(step, Affine)], column, position)
        given[takes_text(run[0])] += len(run)
        column += len(run)


def _encode_quantities(source: _Source, run: list[Affine], column: int, position: int) -> None:
    p, cell = source.prefix, f"numbers[{position} + i]"
    source.define(templates.SCALE)
    settings = (braced(map(number, (step.fill, step.center, step.scale, step.clip or 0))) for step in run)
    table = source.table(f"{p}_scaling", f"scaling{column + 1}", rows(settings))
    swaps = lookups.number_swaps(run[0]).items()
    value = "".join(f"{cell} == {number(old)} ? {number(new)} : " for old, new in swaps) + cell
    source.statements += [
        f"for (int i = 0; i < {len(run)}; i++)",
        f"    if (!{p}_scale({value}, {table} + i, result->work[0] + {run[0].unit} + i)) "
        f"return {column + 1} + i;",
    ]


def _encode_category(source: _Source, step: OneHot, column: int, position: int) -> None:
    p = source.prefix
    source.define(templates.ONE_HOT)
    if takes_text(step):
        source.define(templates.FIND_TEXT)
        spellings = list(lookups.text_codes(step).items())
        # The C code folds ASCII letters and spaces itself.
        folded = {
            b" ".join(word.encode().lower().split()).decode(): code
            for word, code in spellings[len(MISSING) :]
        }
        words = [braced((string(word), code)) for word, code in (*spellings[: len(MISSING)], *folded.items())]
        table = source.table(f"{p}_word", f"words{column + 1}", rows(words))
        category = f"{p}_find_text(texts[{position}], {table}, {len(words)})"
    else:
        source.define(templates.FIND_NUMBER)
        codes = [braced((number(value), code)) for value, code in lookups.number_codes(step).items()]
        table = source.table(f"{p}_code", f"codes{column + 1}", rows(codes))
        category = f"{p}_find_number(numbers[{position}], {table}, {len(codes)}, {lookups.fill_code(step)})"
    units = f"result->work[0] + {step.unit}, {len(step.categories)}"
    source.statements.append(f"if (!{p}_one_hot({category}, {units})) return {column + 1};")


def _forward(source: _Source, network: Network) -> None:
    p, precision = source.prefix, network.precision or "float64"
    source.define(templates.LAYER)
    for index, (theta, activation) in enumerate(zip(network.thetas, network.activations, strict=True), 1):
        table = source.table(f"{p}_real", f"weights{index}", numbers(theta.T.astype(precision)))
        a, units = f"result->work[{(index - 1) % 2}]", len(theta)
        z = "result->outputs" if index == len(network.layers) else f"result->work[{index % 2}]"
        source.statements.append(f"{p}_layer({table}, {a}, {theta.shape[1] - 1}, {z}, {units});")
        if activation.formula is None:
            source.define(templates.LARGEST)
            source.define(templates.SOFTMAX)
            source.statements.append(f"{p}_softmax({z}, {units});")
        elif activation != LINEAR:
            first = network.activations.index(activation) + 1
            body = function_body(activation.formula, f"{p}_real", precision)
            source.define(templates.ACTIVATION, name=remark(activation.name), index=first, body=body)
            source.statements.append(f"for (long i = 0; i < {units}; i++) {z}[i] = {p}_g{first}({z}[i]);")


def _predictions(steps: Lowered) -> list[tuple[str, tuple[str, ...], OutputStep]]:
    """Each output column's name, labels and step."""
    first = steps.outputs[0]
    if isinstance(first, Argmax) and first.spread:
        return [(name, BINARY, first) for name in first.labels]
    return [(step.name, () if isinstance(step, Quantity) else step.labels, step) for step in steps.outputs]


def _decode(source: _Source, steps: Lowered) -> None:
    p = source.prefix
    for index, (_, labels, step) in enumerate(_predictions(steps)):
        h, label = f"result->outputs[{step.unit}]", "NULL"
        if isinstance(step, Quantity):
            value = f"(double){h} * {number(step.scale)} + {number(step.center)}"
        else:
            if isinstance(step, Argmax):
                source.define(templates.LARGEST)
                choice = f"{p}_largest(&{h}, {len(step.labels)})" + f" == {index}" * step.spread
            else:
                choice = f"{h} >= {number(step.threshold)}"
            source.statements.append(f"const long choice{index} = {choice};")
            typed = typed_labels(labels)
            values = range(len(labels)) if typed.dtype.kind == "U" else typed.tolist()
            value = source.table("double", f"values{index}", braced(map(number, values))) + f"[choice{index}]"
            label = source.table("char *const", f"labels{index}", rows(map(string, labels)))
            label += f"[choice{index}]"
        source.statements += [f"result->values[{index}] = {value};", f"result->labels[{index}] = {label};"]


def _opening(source: _Source, spec: Spec, steps: Lowered, path: Path, code: str) -> str:
    network, predictions = spec.network, _predictions(steps)
    is_single = network.precision == "float32"
    widest = max(network.sizes[:-1])
    size = 16 * len(predictions) + (4 if is_single else 8) * (2 * widest + network.sizes[-1])
    texts = sum(map(takes_text, steps.inputs))
    return source.render(
        templates.OPENING,
        version=VERSION,
        layers=layers_statement(network),
        usage=_commented(_usage(source.prefix, steps, path, size), " " * 4),
        legend=_commented(_legend(steps)),
        size=f"about {size:,}",
        # Two models under one prefix then clash, where the second would be skipped in silence.
        digest=f"{zlib.crc32(code.encode()):08X}",
        numbers=len(steps.inputs) - texts,
        texts=texts,
        predictions=len(predictions),
        outputs=network.sizes[-1],
        real="float" if is_single else "double",
        widest=widest,
    )


def _usage(p: str, steps: Lowered, path: Path, size: int) -> list[str]:
    cells: dict[str, list[str]] = {"numbers": [], "texts": []}
    for step in steps.inputs:
        if isinstance(step, Affine):
            cells["numbers"].append(number(step.center if step.fill is None else step.fill))
        elif takes_text(step):
            cells["texts"].append(remark(step.categories[0]))
        else:
            cells["numbers"].append(number(next(iter(lookups.number_codes(step)))))
    given = [name for name in cells if cells[name]]
    kinds = {"numbers": "double ", "texts": "const char *"}
    answer = '"%g\\n", result.values' if isinstance(steps.outputs[0], Quantity) else '"%s\\n", result.labels'
    return [
        f"#include {remark(path.name)}",
        *(
            f"{kinds[name]}{name}[{p.upper()}_{name.upper()}] = {braced(cells[name][:_SHOWN_CELLS])};"
            + "  // and so on" * (len(cells[name]) > _SHOWN_CELLS)
            for name in given
        ),
        f"{'static ' * (size > _STACK_BYTES)}{p}_result result;",
        f"if ({p}_predict({', '.join(given)}, &result) == 0) printf({answer}[0]);",
    ]


def _legend(steps: Lowered) -> list[str]:
    def entry(place: str, name: str, values: tuple[str, ...]) -> str:
        return f"{place:<12} {remark(name)}" + f": {listing(list(map(remark, values)))}" * bool(values)

    lines, given = [], {"numbers": 0, "texts": 0}
    for step in steps.inputs:
        array = "texts" if takes_text(step) else "numbers"
        categories = step.categories if isinstance(step, OneHot) else ()
        lines.append(entry(f"{array}[{given[array]}]", step.name, categories))
        given[array] += 1
    outputs = enumerate(_predictions(steps))
    return lines + [entry(f"values[{index}]", name, labels) for index, (name, labels, _) in outputs]


def _commented(lines: list[str], indent: str = "") -> str:
    return "\n".join(f" * {indent}{line}" for line in lines)
