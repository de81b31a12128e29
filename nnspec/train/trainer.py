"""Dataset -> Run: picks what the spec leaves open, validates, fits, and says what happened."""

import math
import time
from dataclasses import replace
from importlib import import_module

import numpy as np

from nnspec.dataset import Dataset, Fitted, fit_pipeline, initial_model
from nnspec.inference.cost import cost
from nnspec.ir.columns import Column
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Zeros
from nnspec.ir.recipe import Training, with_defaults
from nnspec.ir.writer import column_statement, source_statement
from nnspec.kernels.threads import parallel_map
from nnspec.support.wording import plural
from nnspec.train.finishing import finish, needs_held_out
from nnspec.train.jobs import Fit, Sums
from nnspec.train.run import Curve, HeldOut, Map, Run, Watch
from nnspec.train.search.candidates import Task, named_plan
from nnspec.train.search.choosing import Choice, choose, choose_penalty, first_choice
from nnspec.train.search.outputs import FLOOR, with_floors
from nnspec.train.size import numbers_in
from nnspec.train.splits import Division, Split, held_out_of, own_validation
from nnspec.train.trials import Session, Trial


def train(
    dataset: Dataset, watch: Watch | None = None, map: Map = parallel_map, sums: Sums | None = None
) -> Run:
    """`watch` may be called from any thread, one call at a time. `sums` stands for the training rows.

    After Ctrl-C this returns the best model so far, or raises KeyboardInterrupt if no step was taken yet.
    """
    started, session = time.perf_counter(), Session(watch, map, sums)
    is_bare = not (dataset.spec.recipe.train and dataset.spec.recipe.train.method)
    try:
        run = _choose_and_train(session, dataset) if is_bare else _train(session, Split(dataset))
    except KeyboardInterrupt:
        if session.best is None:
            raise
        run = _interrupted(session, session.best, dataset)
        if numbers_in(run.model) > (dataset.spec.recipe.budget or math.inf):
            raise
    return replace(finish(run), seconds=time.perf_counter() - started)


def try_on(split: Split, map: Map = parallel_map) -> tuple[np.ndarray, Curve]:
    """The spec's named method on one split, with no refit: the validation rows' values, and J's curve.

    Where the split holds nothing out, the values are the training rows'.
    """
    plan = named_plan(Task.of(split))
    steers = Division(split).steers(plan.training)
    [trial] = Session(None, map, curves=False).run("", [plan], [split], steers)
    return split.encoder.values(trial.outputs[0]), trial.fits[0].cost_curve


def starting_model(dataset: Dataset) -> ModelIR:
    """With the weights as written, or as training would start from them.

    A bare `train` weighs several candidates. This is the first, in float64 unless the spec says otherwise.
    """
    if not dataset.open_layers:
        return initial_model(dataset, fit_pipeline(dataset))
    split, training = Split(dataset), dataset.spec.recipe.train or Training()
    plan = named_plan(Task.of(split)) if training.method else first_choice(split)
    return initial_model(dataset, Fitted(split.pipeline, replace(plan, penalty=None).network(split.network)))


def _choose_and_train(session: Session, dataset: Dataset) -> Run:
    ensemble = import_module("nnspec.train.search.ensemble")  # a named method starts sooner without it
    given = Split(with_floors(dataset))
    if ensemble.is_open(given):
        return ensemble.train_blend(session, given)
    run, pairs = (
        _train(session, given),
        zip(given.dataset.schema.outputs, dataset.schema.outputs, strict=True),
    )
    floors = (column_statement(Column(new.name, encodings=(FLOOR,))) for new, old in pairs if new != old)
    return replace(run, choices=(*floors, *run.choices))


def _train(session: Session, given: Split) -> Run:
    spec, stated = given.dataset.spec, given.network
    if spec.recipe.train and spec.recipe.train.method:
        choice = Choice(named_plan(Task.of(given)), Division(given))
        statements = tuple(choice.plan.layers_statements(stated))
    else:
        choice = choose(session, given)
        *settings, train_line = choice.plan.statements(stated)
        added = [source_statement("validate", choice.division.added)] if choice.division.added else []
        statements = (*settings, *added, train_line)
    remarks = choice.notes
    if stated.penalty == "auto" and choice.plan.training.method != "lm":
        choice = _holding_out(choice)
        trial = choose_penalty(session, choice.plan, choice.division)
        choice = Choice(trial.plan, choice.division, trial)
        remarks = (f"`regularize auto` chose lambda = {choice.plan.penalty:g} by validation",)
    elif needs_held_out(spec):
        choice = _holding_out(choice)
    run = _carry_out(session, choice)
    return replace(run, choices=statements, remarks=run.remarks + remarks)


def _holding_out(choice: Choice) -> Choice:
    """Rows that nnspec holds out for a search of its own are given back to the last fit."""
    plan, given = choice.plan, choice.division.given
    if choice.division.validated:
        return choice
    plan = replace(plan, training=replace(plan.training, refit=True))
    return Choice(plan, Division(given, own_validation(given.rows)))


def _carry_out(session: Session, choice: Choice) -> Run:
    plan, division, trial = choice.plan, choice.division, choice.trial
    refitting = division.refits(plan.training)
    if trial is None:
        splits = division.validated or [division.given]
        stage = "Validating" if refitting else "Training"
        [trial] = session.run(stage, [plan], splits, division.steers(plan.training))
    fits = trial.succeeded()
    if not refitting:
        trial = _no_worse_than_start(session, trial)
        return _run_of(trial, _held_out(division.given, trial), fits[0])
    epochs = max(1, round(sum(each.kept_epoch for each in fits) / len(fits)))
    stop_at = epochs if plan.training.patience else None
    [final] = session.run("Training", [plan], [division.whole], stop_at=stop_at)
    return _run_of(_no_worse_than_start(session, final), _held_out(division.given, trial), fits[0])


def _interrupted(session: Session, best: Trial, dataset: Dataset) -> Run:
    [split], [done] = best.splits, best.fits
    if dataset.spec.members:  # one member alone is no model, so all stay as they were
        done = replace(done, members=starting_model(dataset).members)
    best = _no_worse_than_start(session, replace(best, fits=(done,)))
    stop = best.fits[0].stop if done.interrupted else "Interrupted; kept the best fit so far."
    run = replace(_run_of(best, _held_out(split, best), done), stop=stop, interrupted=True)
    # A trained model may have seen the rows that its plans were being ranked on.
    return replace(run, dataset=dataset, held_out=None) if dataset.spec.trained else run


def _held_out(given: Split, trial: Trial) -> HeldOut | None:
    parts = [split.dataset.validate for split in trial.splits if split.dataset.validate is not None]
    if not parts:
        return None
    values = [split.encoder.values(own) for split, own in zip(trial.splits, trial.outputs, strict=True)]
    return held_out_of(given.table, parts, values)


def _no_worse_than_start(session: Session, trial: Trial) -> Trial:
    """A model that was already trained keeps its weights unless the new ones cost less."""
    [split], [done] = trial.splits, trial.succeeded()
    if not split.dataset.spec.trained or session.sums:
        return trial
    examples = split.examples(done.network.precision or "float64")[0]
    start = tuple(
        Member(replace(each.network, penalty=done.network.penalty), each.share)
        for each in starting_model(split.dataset).members
    )
    if cost(ModelIR(split.pipeline, done.members), examples) <= cost(
        ModelIR(split.pipeline, start), examples
    ):
        return trial
    stop = f"{plural(done.epochs, 'more epoch')} did not lower the cost, so the weights are unchanged."
    return replace(trial, fits=(replace(done, members=start, stop=stop),))


def _run_of(trial: Trial, held_out: HeldOut | None, validated: Fit) -> Run:
    [split], [done] = trial.splits, trial.succeeded()
    training_curve, validation_curve = validated.loss_curves or (done.cost_curve, Curve())
    return Run(
        model=ModelIR(split.pipeline, done.members),
        dataset=split.dataset,
        recipe=trial.plan.recipe(split.dataset.spec.recipe),
        epochs=done.epochs,
        stop=done.stop,
        training_curve=training_curve,
        validation_curve=validation_curve,
        held_out=held_out,
        restart_costs=done.restart_costs,
        fitted=split.fitted,
        remarks=tuple(_remarks(trial)),
    )


def _remarks(trial: Trial) -> list[str]:
    [split], [done], remarks = trial.splits, trial.fits, []
    layers = zip(trial.plan.network(split.network).layers[:-1], done.network.thetas, strict=False)
    for number, (before, units) in enumerate(layers, 1):
        if before.weights == Zeros() and len(units) > 1 and np.allclose(units, units[0]):
            remarks.append(
                f"the units of Theta{number} started from zeros and stay identical, since each gets the same "
                "gradient; `weights random` breaks the symmetry"
            )
    costs, rate = done.cost_curve.costs, with_defaults(trial.plan.training).rate
    if rate and costs and done.cost > 2 * costs[0] and not split.dataset.spec.trained:
        remarks.append(f"the cost rose during training; try a smaller rate, such as `rate {rate / 10:g}`")
    return remarks
