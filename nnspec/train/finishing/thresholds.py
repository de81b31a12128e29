"""`decide LABEL recall` or `cost` + held-out predictions -> the probability from which the label is predicted."""

from dataclasses import replace

import numpy as np

from nnspec.diagnostics import plural
from nnspec.evaluate.scores import TradeOff, score_weights, trade_off
from nnspec.features.encoder import probabilities
from nnspec.features.pipeline import lower
from nnspec.features.primitives import Quantity
from nnspec.features.targets import read_targets
from nnspec.ir.columns import Decision
from nnspec.ir.spec import Spec
from nnspec.ir.writer import decide_statement
from nnspec.run import Run

_FEW_POSITIVES = 30


def needs_held_out(spec: Spec) -> bool:
    decision = spec.columns.decision
    return decision is not None and decision.above is None


def with_threshold(run: Run) -> Run:
    model = run.model
    decision = model.pipeline.decision
    if decision is None or decision.above is not None:
        return run
    above, remark = _threshold(run, decision)
    found = Decision(decision.label, above)
    model = replace(model, pipeline=replace(model.pipeline, decision=found))
    return replace(run, model=model, remarks=(*run.remarks, f"`{decide_statement(found)}`: {remark}"))


def _threshold(run: Run, decision: Decision) -> tuple[float, str]:
    """With what it rests on, in words."""
    pipeline, held_out = run.model.pipeline, run.held_out
    [output] = lower(pipeline, run.model.last_layer).outputs
    assert not isinstance(output, Quantity)
    label = output.labels.index(decision.label)
    even = 1 / (1 + (decision.cost or 1))  # where a true probability makes both mistakes cost the same
    if held_out is None:  # as after Ctrl-C
        return even, "no rows were held out, so this threshold is not tested"
    is_positive = read_targets(held_out.table, pipeline.outputs)[0] == label
    weights = score_weights(run.dataset, held_out.table)
    count = int(np.count_nonzero(is_positive if weights is None else weights[is_positive]))
    if not count:
        return even, "no held-out row has this class, so this threshold is not tested"
    curve = trade_off(probabilities(output, held_out.values)[:, label], is_positive, weights)
    if decision.recall is not None:
        last = min(int(np.searchsorted(curve.recall, decision.recall - 1e-12)), len(curve.recall) - 1)
    else:
        last = _cheapest(curve, decision.cost or 1, even)
    remark = (
        f"it catches {curve.recall[last]:.0%} of the {plural(count, 'such row')} held out, "
        f"and {curve.precision[last]:.0%} of the rows that it flags are right"
    )
    return _just_below(curve.thresholds, last), remark + "; so few rows make it rough" * (
        count < _FEW_POSITIVES
    )


def _cheapest(curve: TradeOff, miss: float, even: float) -> int:
    return int(np.argmin(curve.false_alarms - miss * curve.caught))


def _just_below(thresholds: np.ndarray, last: int) -> float:
    """A short number that flags the rows down to this one, and no more."""
    high = float(thresholds[last])
    low = float(thresholds[last + 1]) if last + 1 < len(thresholds) else 0.9 * high
    rounded = (float(f"{(low + high) / 2:.{digits}g}") for digits in range(3, 18))
    return min(max(next((each for each in rounded if low < each < high), high), 1e-300), 1 - 1e-16)
