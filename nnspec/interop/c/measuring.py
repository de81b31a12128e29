"""A model + a lower precision -> its rendering and its distance from the model, or a refusal."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from nnspec.features.encoder import Encoder, predicted
from nnspec.features.primitives import Argmax, Quantity, Scaled
from nnspec.interop import samples
from nnspec.interop.c.fixed import Fixed
from nnspec.interop.c.fixed_scales import widened
from nnspec.interop.c.floating import Floating
from nnspec.interop.c.rendering import Renderer
from nnspec.interop.lookups import number_codes, takes_text
from nnspec.interop.samples import Sample, known_range
from nnspec.ir.columns import Column
from nnspec.ir.model import ModelIR
from nnspec.ir.spelling import name_listing, write_name
from nnspec.support.diagnostics import SpecError, error
from nnspec.support.wording import plural
from nnspec.tables.table import Table

MOST_ERROR = 0.005  # of an output's range
LEAST_AGREEMENT = 0.995
TEST_ROWS = 6
_MADE_UP = 4_000
_MOST_GIVEN = 20_000
_CALIBRATING = 2_000
_SLACKS = (4e-4, 5e-5)  # of the tables; the second is tried where the first is too coarse


class Checked(NamedTuple):
    """A rendering with its self-test: rows, their outputs and then their values, and the slack of each."""

    renderer: Renderer
    rows: Sample
    answers: np.ndarray
    slacks: np.ndarray
    statement: str | None = None  # of its error


class _Errors(NamedTuple):
    """Each error is a share of its output's range."""

    rows: int
    is_given: bool  # those rows are the user's, and not made up
    usual: float  # the largest, but for the few rows on which a class may differ
    largest: float
    output: str
    agreement: float | None

    @property
    def are_small(self) -> bool:
        return self.usual <= MOST_ERROR and (self.agreement is None or self.agreement >= LEAST_AGREEMENT)

    def words(self) -> str:
        def percent(share: float) -> str:
            return np.format_float_positional(100 * share, 2, fractional=False, trim="-") + "%"

        rows = plural(self.rows, "given row" if self.is_given else "made-up row")
        text = f"on {rows} it differs from the model by up to {percent(self.largest)}"
        text += f" of the range of {self.output}"
        if self.usual < self.largest > MOST_ERROR:
            text += f" (by up to {percent(self.usual)} on {LEAST_AGREEMENT:.1%} of them)"
        if self.agreement is not None:
            text += f", and gives the same class on {np.floor(self.agreement * 1e4) / 100:g}%"
        return text


class _Reference:
    """The model's own answers on the rows that measure a rendering."""

    def __init__(self, model: ModelIR, table: Table | None) -> None:
        self._model = model
        self.encoder = Encoder(model.pipeline, model.last_layer)
        self.is_given = table is not None
        lowered = self.encoder.lowered
        if table is None:
            self.sample = samples.made_up(lowered, _MADE_UP, 1)
        else:
            self.sample = samples.given(model, table, _MOST_GIVEN)
        self._values = self.encoder.values(samples.outputs_for(model, self.sample))
        self._rows = np.isfinite(self._values).all(axis=1)
        for each, column in zip(lowered.outputs, model.pipeline.outputs, strict=False):
            if isinstance(each, Quantity) and column.range and table is None:
                # Columns that were drawn apart can combine as no real row does, and give a wild prediction.
                low, high = widened(*column.range)
                values = self._values[:, each.unit]
                is_tame = self._rows & (values >= low) & (values <= high)
                if is_tame.mean() > 0.25:
                    self._rows = is_tame
        if not self._rows.any():
            raise error("the model gives no finite answer on the rows that were to measure the export")

    def errors(self, values: np.ndarray, choices: list[np.ndarray]) -> _Errors:
        """`values` are as the encoder gives them. `choices` has an entry for each output of classes."""
        rows, lowered = self._rows, self.encoder.lowered
        wanted = self._values[rows]
        gaps = np.nan_to_num(np.abs(values[rows] - self._values[rows]), nan=np.inf)
        shares = []
        same = []
        chosen = iter(choices)
        for each, column in zip(lowered.outputs, self._model.pipeline.outputs, strict=False):
            if isinstance(each, Quantity):
                low, high = column.range or (wanted[:, each.unit].min(), wanted[:, each.unit].max())
                share = gaps[:, each.unit].max() / ((high - low) or max(abs(high), 1))
                shares.append((float(share), float(share), write_name(each.name)))
                continue
            units = each.units if isinstance(each, Argmax) else slice(each.unit, each.unit + 1)
            same.append(next(chosen)[rows] == predicted(each, wanted))
            # A sure classifier leaps at its boundary, where no rounding of the cells could keep its outputs.
            own = gaps[:, units].max(axis=1) / max(np.ptp(wanted[:, units]), 1)
            usual = np.quantile(own, LEAST_AGREEMENT, method="higher")
            shares.append((float(usual), float(own.max()), "its outputs"))
        _, largest, name = max(shares, key=lambda share: share[1])
        agreement = float(np.all(same, axis=0).mean()) if same else None
        return _Errors(int(rows.sum()), self.is_given, max(shares)[0], largest, name, agreement)

    def errors_of(self, model: ModelIR, sample: Sample) -> _Errors:
        values = self.encoder.values(samples.outputs_for(model, sample))
        classes = [each for each in self.encoder.lowered.outputs if not isinstance(each, Quantity)]
        choices = [predicted(each, values) for each in classes]
        return self.errors(_as_float32(values), choices)


def with_self_test(renderer: Renderer, statement: str | None = None) -> Checked:
    """For floating point, whose sums round differently from nnspec's."""
    model = renderer.model
    is_float32 = renderer.source.types["real"] == "float" or renderer.model.precision == "float32"
    rows = samples.made_up(renderer.lowered, TEST_ROWS)
    if renderer.source.types["cell"] == "float":
        model = _rounded(model)
        rows = [_as_float32(cells) for cells in rows]
    outputs = samples.outputs_for(model, rows).astype(np.float64)
    is_finite = np.isfinite(outputs).all(axis=1)
    slack = (1e-4 if is_float32 else 1e-9) * np.abs(outputs[is_finite]).max(initial=1)
    rows = [cells[is_finite] for cells in rows]
    return Checked(renderer, rows, outputs[is_finite], np.full(outputs.shape[1], slack), statement)


def in_float32(model: ModelIR, prefix: str, table: Table | None) -> Checked:
    renderer = Floating(model, prefix, "float", "float")
    quantities = [each for each in renderer.lowered.outputs if isinstance(each, Quantity)]
    scalings = [
        each for each in (*renderer.lowered.inputs, *quantities) if isinstance(each, Scaled | Quantity)
    ]
    unfit = [str(column.name) for column in model.pipeline.inputs if not _fits_float32(column)]
    unfit += [each.name for each in scalings if not 1e-36 < abs(each.scale) < 1e36 or abs(each.center) > 1e36]
    if unfit:
        raise _too_coarse(unfit, "")
    if any(np.abs(theta).max() > 1e36 for member in model.members for theta in member.weights):
        raise error("some of the weights are too large for float32", fix="export without --precision")
    reference = _Reference(model, table)
    errors = reference.errors_of(_rounded(model), [_as_float32(cells) for cells in reference.sample])
    if not errors.are_small:
        columns = (*model.pipeline.inputs, *model.pipeline.outputs)
        blurs = {str(column.name): _blur(column) for column in columns if column.kind != "categories"}
        if max(blurs.values(), default=0) < 1e-5:
            raise _too_far("float32", errors, "export without --precision")
        worst = [name for name, blur in blurs.items() if blur >= max(blurs.values()) / 4]
        raise _too_coarse(worst, f": {errors.words()}")
    renderer.render()
    return with_self_test(renderer, errors.words())


def _as_float32(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float32).astype(np.float64) if values.dtype.kind == "f" else values


def _blur(column: Column) -> float:
    """The gap between neighbouring float32 values, as a share of the quantity's range."""
    low, high = known_range(column)
    return max(-low, high) * 2**-23 / (high - low) if high > low else 0.0


def _fits_float32(column: Column) -> bool:
    if column.kind == "categories":
        keys = np.array([] if takes_text(column) else list(number_codes(column)))
        return bool((np.abs(keys) <= 2**24).all()) and len(set(_as_float32(keys))) == len(keys)
    low, high = known_range(column)
    size = max(-low, high)
    is_whole = low % 1 == high % 1 == 0 and size <= 2**24
    return size < 1e36 and (_blur(column) < 0.05 or is_whole)


def _rounded(model: ModelIR) -> ModelIR:
    """As a float32 header holds it."""

    def near(value: float) -> float:
        return float(np.float32(value))

    def rounded(column: Column) -> Column:
        if column.kind == "categories":
            return column
        clauses = [
            replace(each, learned=tuple(v if isinstance(v, str) else near(v) for v in each.learned))
            if each.learned
            else each
            for each in column.encodings
        ]
        fill = None if column.fill is None else near(float(column.fill))
        center = None if column.center is None else near(column.center)
        return replace(column, center=center, fill=fill, encodings=tuple(clauses))

    members = [
        replace(each, network=replace(each.network, precision="float32").with_thetas(each.weights))
        for each in model.members
    ]
    return ModelIR(replace(model.pipeline, inputs=tuple(map(rounded, model.pipeline.inputs))), tuple(members))


def _too_coarse(names: list[str], detail: str) -> SpecError:
    cause = f"float32 is too coarse for {name_listing(dict.fromkeys(names))}{detail}"
    return error(cause, fix="use --precision int16, which takes off an offset; or train on smaller numbers")


def _too_far(precision: str, errors: _Errors, fix: str) -> SpecError:
    limits = f"the limit is {MOST_ERROR:.1%}"
    if errors.agreement is not None:
        limits = f"the limits are {MOST_ERROR:.1%} and {LEAST_AGREEMENT:.1%}"
    return error(f"{precision} is too coarse for this model: {errors.words()}; {limits}", fix=fix)


def in_int16(model: ModelIR, prefix: str, table: Table | None) -> Checked:
    if table is not None:
        model = _with_ranges(model, samples.given(model, table, _MOST_GIVEN))
    reference = _Reference(model, table)
    lowered = reference.encoder.lowered
    count = len(reference.sample[0])
    others = samples.stretched(samples.made_up(lowered, _CALIBRATING, 2), model.pipeline.inputs)
    tests = samples.made_up(lowered, TEST_ROWS)
    sample = samples.joined(reference.sample, others, tests)
    # The scales come from other rows than the error does, but for every second one of the user's.
    calibrating = np.arange(count, count + _CALIBRATING)
    if reference.is_given:
        calibrating = np.concatenate([calibrating, np.arange(0, count, 2)])
    attempts = []
    for slack in _SLACKS:
        fixed = Fixed(model, prefix, sample, calibrating, slack)
        with np.errstate(all="ignore"):
            fixed.render()
        values = fixed.output_scale.numbers(fixed.outputs)
        for index, quantities in fixed.quantities.items():
            values[:, fixed.predictions[index].primitive.unit] = fixed.value_scales[index].numbers(quantities)
        choices = [fixed.choices(each)[:count] for each in lowered.outputs if not isinstance(each, Quantity)]
        errors = reference.errors(values[:count], choices)
        attempts.append((errors, fixed))
        if errors.are_small and errors.largest <= MOST_ERROR / 3:  # which leaves room for other rows
            break
    errors, fixed = min(attempts, key=lambda attempt: (not attempt[0].are_small, attempt[0].largest))
    if errors.are_small:
        answers = np.column_stack([fixed.outputs, *_values(fixed)])[-TEST_ROWS:]
        return Checked(fixed, tests, answers, np.zeros(answers.shape[1]), errors.words())
    fix = "use --precision float32, or train with `regularize`, since large weights magnify rounding"
    raise _too_far("int16", errors, fix if table else f"measure it on real rows with --data, {fix}")


def _values(fixed: Fixed) -> list[np.ndarray]:
    columns = []
    for index, (_, labels, primitive) in enumerate(fixed.predictions):
        if isinstance(primitive, Quantity):
            columns.append(fixed.quantities[index])
        else:
            chosen = fixed.choices(primitive)
            is_spread = isinstance(primitive, Argmax) and primitive.spread
            columns.append(fixed.label_values(labels)[(chosen == index).astype(int) if is_spread else chosen])
    return columns


def _with_ranges(model: ModelIR, sample: Sample) -> ModelIR:
    """A quantity that has no range, as in an imported model, takes that of the rows."""
    inputs = [
        column
        if column.range or column.kind == "categories" or np.isnan(cells).all()
        else replace(column, range=(float(np.nanmin(cells)), float(np.nanmax(cells))))
        for column, cells in zip(model.pipeline.inputs, sample, strict=True)
    ]
    return replace(model, pipeline=replace(model.pipeline, inputs=tuple(inputs)))
