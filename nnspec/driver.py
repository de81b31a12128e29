"""A dataset -> its result: the gradient check, the training, the scores and the verdicts, in that order."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from nnspec.dataset import Bound, Dataset, bind_problem, describe
from nnspec.evaluate.evaluator import Evaluator
from nnspec.evaluate.expectations import Judge, Verdict
from nnspec.evaluate.misfits import refuse_misfits
from nnspec.evaluate.result import Result
from nnspec.evaluate.truth_table import truth_table
from nnspec.features.findings import Findings
from nnspec.gradient_check.check import GradientCheck, check_gradient
from nnspec.ir.expectations import Expectation, ExpectGradients
from nnspec.kernels.examples import Examples
from nnspec.tables.table import Table
from nnspec.train import Progress, Run, starting_spec, train

_MADE_UP_ROWS = 8
# In multiply-adds: what scoring a row costs beside its products, and what may be spent after Ctrl-C.
_ROW_WORK, _WORK_AFTER_INTERRUPTION = 20_000, 1_500_000_000


def run(
    dataset: Dataset,
    training: bool,
    key: Sequence[Expectation] = (),
    watch: Callable[[Progress], None] | None = None,
) -> Result:
    """`key` holds someone else's expectations, so one that does not fit this network merely fails."""
    return judged(dataset, lambda: evaluate(dataset, train(dataset, watch) if training else None), key)


def judged(dataset: Dataset, scored: Callable[[], Result], key: Sequence[Expectation] = ()) -> Result:
    """The gradient check, then `scored`, which trains and scores in its own way, then the verdicts."""
    refuse_misfits(dataset)
    own, check = dataset.spec.expectations, None
    if any(isinstance(each, ExpectGradients) for each in (*own, *key)):
        start = Evaluator(starting_spec(dataset))
        check = gradient_check_of(start, dataset)
        if not check.ok:
            return Result(dataset, start, gradient_check=check, verdicts=_stopped(start, check, (*own, *key)))
    result = replace(scored(), gradient_check=check)
    if result.interrupted:
        return result
    judge = Judge(result.evaluator, result.scores, result.cost, check)
    # After training, an error would throw the model away.
    verdicts = [judge.verdict(each, lenient=result.outcome is not None) for each in own]
    return replace(result, verdicts=(*verdicts, *(judge.verdict(each, lenient=True) for each in key)))


def _stopped(
    start: Evaluator, check: GradientCheck, expectations: Sequence[Expectation]
) -> tuple[Verdict, ...]:
    return tuple(
        Judge(start, {}, None, check).verdict(each)
        if isinstance(each, ExpectGradients)
        else Verdict(each, False, "not checked, since the gradient check failed")
        for each in expectations
    )


def evaluate(dataset: Dataset, outcome: Run | None = None) -> Result:
    """Score the trained weights or, with no outcome, the weights as they are written."""
    if outcome is None:
        bound = bind_problem(dataset) if dataset.train else Bound(dataset.spec, dataset.notes)
        return _scored(Result(dataset, Evaluator(starting_spec(dataset))), bound.notes)
    result = Result(dataset, Evaluator(outcome.spec), outcome)
    try:
        return _scored(result, tuple(note for note in outcome.notes if note not in outcome.remarks))
    except KeyboardInterrupt:  # the weights are worth more than their scores
        return replace(result, outcome=replace(outcome, interrupted=True))


def _scored(result: Result, notes: tuple[str, ...]) -> Result:
    evaluator, outcome, dataset = result.evaluator, result.outcome, result.dataset
    tables = {"train": dataset.train, "validate": dataset.validate, "test": dataset.test}
    lines = describe(Bound(evaluator.spec, notes)) if any(tables.values()) else []
    scores, cost = {}, None
    for name, table in tables.items():
        if name == "validate" and outcome and outcome.held_out:
            scores[name] = outcome.held_out.scores
        elif table is not None and not (result.interrupted and _is_slow_to_score(table, evaluator)):
            findings = Findings()
            examples = evaluator.examples(table, findings, weighed=name == "train")
            scores[name] = evaluator.scores(table, examples)
            if table is (dataset.train or dataset.test):
                cost = evaluator.cost(examples)
            if name != "train" or dataset.spec.trained:  # else the notes have said it
                lines += (f"{name} rows: {line}" for line in findings.lines())
    truth = truth_table(evaluator, dataset.train or dataset.test)
    return replace(result, columns=tuple(lines), scores=scores, cost=cost, truth_table=truth)


def _is_slow_to_score(table: Table, evaluator: Evaluator) -> bool:
    return table.rows * (evaluator.network.weight_count + _ROW_WORK) > _WORK_AFTER_INTERRUPTION


def rows_to_check(evaluator: Evaluator, dataset: Dataset) -> Examples:
    """The dataset's own rows in float64 or, where it has none, a few random ones."""
    if table := dataset.train or dataset.test:
        return evaluator.encoder.examples(table, "float64", weighed=table is dataset.train)
    random, sizes = np.random.default_rng(dataset.spec.recipe.seed), evaluator.network.sizes
    targets = (
        random.integers(sizes[-1], size=_MADE_UP_ROWS) if sizes[-1] > 1 else random.random((_MADE_UP_ROWS, 1))
    )
    return Examples(random.random((_MADE_UP_ROWS, sizes[0])), targets)


def gradient_check_of(
    evaluator: Evaluator, dataset: Dataset, epsilon: float = 1e-4, everything: bool = False
) -> GradientCheck:
    return check_gradient(evaluator.spec, rows_to_check(evaluator, dataset), epsilon, everything)
