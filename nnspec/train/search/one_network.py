"""The search for one plain network: for a named method, stated `layers`, a truth table or a trained model.

`ladders.py` lists the candidates, and the one with the least held-out error is picked.
"""

from collections.abc import Iterator
from dataclasses import replace

from nnspec.inference.scores import score
from nnspec.ir.network import Network, Random
from nnspec.ir.recipe import Recipe
from nnspec.ir.spec import Share
from nnspec.ir.writer import layers_statement, recipe_statements, regularize_statement, source_statement
from nnspec.support.findings import Finding
from nnspec.train.candidate import Candidate
from nnspec.train.choice import Choice
from nnspec.train.engine import Engine, Trial
from nnspec.train.search.candidates import (
    is_bare,
    stated_training,
)
from nnspec.train.search.ladders import exact_candidate, first_ladder, named_candidate, rounded, second_ladder
from nnspec.train.splits import Split
from nnspec.train.thresholds import needs_held_out
from nnspec.train.validation import Validation, plan_validation

_PENALTIES = (0.001, 0.01, 0.1, 1.0, 10.0, 100.0)
_MOST_RESTARTS = 256
_RESTART_WORK = 10**7  # rows times weights, over all restarts


def search_one_network(engine: Engine, given: Split) -> Choice:
    spec = given.dataset.spec
    if is_bare(spec):
        choice = _search_method(engine, given)
        candidate, validation = choice.trials[0].candidate, choice.validation
        choice = replace(choice, statements=tuple(_statements(candidate, validation)))
    else:
        candidate = named_candidate(given)
        choice = Choice(plan_validation(given, "score"), [], tuple(_layers_statement(given, candidate)))
    picks_penalty = given.network.penalty == "auto" and candidate.training.method != "lm"
    if (picks_penalty or needs_held_out(spec)) and not choice.validation.folds:
        choice = replace(choice, validation=plan_validation(given, "pick"), trials=[])
    if picks_penalty:
        return _search_penalty(engine, candidate, choice)
    if choice.trials:
        return choice
    stage = "Validating" if choice.validation.refits else "Training"
    return replace(choice, trials=engine.validate(stage, [candidate], choice.validation))


def _search_method(engine: Engine, given: Split) -> Choice:
    if given.is_truth_table:
        return _fit_truth_table(engine, given)
    validation = plan_validation(given, "pick")
    if not validation.folds:
        text = "too few rows to hold any out, so the scores say nothing about new rows"
        finding = Finding("no_held_out_rows", text, evidence={"rows": given.rows})
        return Choice(
            validation, engine.validate("Training", [exact_candidate(given)], validation), (), (finding,)
        )
    folds = len(validation.folds)
    best = _climb(engine, first_ladder(given, folds), validation)
    if ladder := second_ladder(given, folds, best.error):
        best = min(best, _climb(engine, ladder, validation), key=lambda trial: trial.error)
    best.succeeded()
    if given.dataset.spec.trained and validation.added:
        # The model may have seen these rows. They can rank the candidates, but their score is not held out.
        validation = plan_validation(given, "score")
        [best] = engine.validate("Training", [best.candidate], validation)
    return Choice(validation, [best])


def _climb(engine: Engine, ladder: list[Candidate], validation: Validation) -> Trial:
    """Go up for as long as validation improves."""
    best = None
    for number, candidate in enumerate(ladder, 1):
        stage = f"Trying {candidate.training.method} ({number} of {len(ladder)})"
        [trial] = engine.validate(stage, [candidate], validation)
        if best and not trial.error < best.error:
            break
        best = trial
    assert best is not None
    return best


def _search_penalty(engine: Engine, candidate: Candidate, choice: Choice) -> Choice:
    """`regularize auto`: the best power of ten, or a value about halfway to either of its neighbours."""

    def tried(*penalties: float) -> list[Trial]:
        candidates = [candidate.with_penalty(each) for each in penalties]
        return engine.validate("Choosing the penalty", candidates, choice.validation)

    if choice.validation.folds:
        trials = tried(*_PENALTIES)
        coarse = _PENALTIES[trials.index(min(trials, key=lambda trial: trial.error))]
        trials += tried(rounded(0.3 * coarse), rounded(3 * coarse))
        best = min(trials, key=lambda trial: trial.error)
    else:
        [best] = tried(1.0)
    penalty = best.candidate.network.penalty
    assert isinstance(penalty, float)
    text = f"`regularize auto` chose lambda = {penalty:g} by validation"
    finding = Finding("penalty", text, regularize_statement(penalty), evidence={"lambda": penalty})
    return replace(choice, trials=[best], findings=(finding,))


def _fit_truth_table(engine: Engine, given: Split) -> Choice:
    """There are no other rows to hold out, so restart until every row is right."""
    validation, candidate = plan_validation(given, "score"), exact_candidate(given)
    layers = candidate.network.layers
    has_random_start = len(layers) > 1 and any(isinstance(layer.weights, Random) for layer in layers)
    may_restart = has_random_start and not candidate.training.restarts
    most = min(_MOST_RESTARTS, max(4, _RESTART_WORK // (given.rows * candidate.network.weight_count)))
    while True:
        [trial] = engine.validate("Training", [candidate], validation)
        if not trial.failure and _fits_every_row(trial):
            return Choice(validation, [trial])
        restarts = 4 * (candidate.training.restarts or 1)
        if not may_restart or restarts > most:
            text = (
                "the truth table was not fitted; try more hidden units, random weights or a smaller penalty"
            )
            return Choice(validation, [trial], findings=(Finding("truth_table_not_fitted", text),))
        candidate = candidate.with_options(restarts=restarts)


def _fits_every_row(trial: Trial) -> bool:
    [split] = trial.splits
    scores = score(split.encoder.lowered, split.table, split.encoder.values(trial.outputs[0]))
    for each in scores.outputs.values() or [scores]:
        # A unit stuck at one half can be right by luck, so being right is not enough.
        if each.accuracy is not None and (each.accuracy < 1 or (each.log_loss or 0) > 0.25):
            return False
        if each.r2 is not None and each.r2 < 0.9999:
            return False
    return True


def _statements(candidate: Candidate, validation: Validation) -> Iterator[str]:
    """Written in place of `train`, they give the same weights."""
    given, stated = validation.given, validation.given.dataset.spec
    yield from _layers_statement(given, candidate)
    if stated.network.penalty is None and candidate.network.penalty is not None:
        yield regularize_statement(candidate.network.penalty)
    refit = stated_training(stated).refit or (isinstance(validation.added, Share) and validation.refits)
    dropout = candidate.recipe.dropout if stated.recipe.dropout is None else None
    *settings, train_line = recipe_statements(Recipe(replace(candidate.training, refit=refit), dropout))
    yield from settings
    if validation.added:
        yield source_statement("validate", validation.added)
    yield train_line


def _layers_statement(given: Split, candidate: Candidate) -> Iterator[str]:
    """With `auto` at both ends, since a fold may see fewer categories than all the rows do."""
    if given.dataset.open_layers:
        *hidden, last = candidate.network.layers
        yield layers_statement(Network(layers=(*hidden, replace(last, size=None))))
