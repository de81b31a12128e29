"""Dataset -> Run: picks what the spec leaves open, validates, fits, and says what happened."""

import time
from dataclasses import replace

import numpy as np

from nnspec.dataset import Dataset, bind_problem
from nnspec.diagnostics import plural
from nnspec.ir.initial_weights import initial_thetas
from nnspec.ir.network import Matrix, Zeros, unroll
from nnspec.ir.recipe import Training
from nnspec.ir.spec import Spec
from nnspec.ir.writer import source_statement
from nnspec.kernels.threads import parallel_map
from nnspec.train.fitting import objective_of
from nnspec.train.jobs import Job
from nnspec.train.methods.settings import default_precision
from nnspec.train.outcome import HeldOut, Run
from nnspec.train.search.candidates import Task, named_plan, own_validation
from nnspec.train.search.choosing import Choice, choose, choose_penalty, first_choice
from nnspec.train.search.plans import Plan
from nnspec.train.session import Map, Result, Session, Watch
from nnspec.train.splits import Division, Split


def train(dataset: Dataset, watch: Watch | None = None, map: Map = parallel_map) -> Run:
    """`watch` may be called from any thread, one call at a time.

    After Ctrl-C this returns the best network so far, or raises KeyboardInterrupt if no step was taken yet.
    """
    started, session = time.perf_counter(), Session(watch, map)
    try:
        outcome = _train(session, Split(dataset))
    except KeyboardInterrupt:
        if session.best is None:
            raise
        best = _no_worse_than_start(session.best)
        stop = best.fit.stop if best.fit.interrupted else "Interrupted; kept the best fit so far."
        outcome = replace(_outcome(best), stop=stop, interrupted=True)
        if dataset.spec.trained:  # it may have seen the rows that its plans were being ranked on
            outcome = replace(outcome, dataset=dataset)
    return replace(outcome, seconds=time.perf_counter() - started)


def starting_spec(dataset: Dataset) -> Spec:
    """Bound, with the weights that training starts from.

    A bare `train` weighs several candidates. This is the first, in float64 unless the spec says otherwise.
    """
    training = dataset.spec.recipe.train or Training()
    if dataset.open_layers:
        split = Split(dataset)
        plan = named_plan(Task.of(split)) if training.method else first_choice(split)
        spec = Plan(training, plan.hidden).applied_to(split.bound.spec)
    else:
        spec = bind_problem(dataset).spec
    network = replace(
        spec.network,
        penalty=0.0 if spec.network.penalty == "auto" else spec.network.penalty or 0.0,
        precision=spec.network.precision or default_precision(training.method),
    )
    return replace(spec, network=network.with_thetas(initial_thetas(network, spec.recipe.seed)))


def job_of(dataset: Dataset, run: int = 0) -> Job:
    """One run of the dataset's named method on its own rows, to hand to `fit`."""
    split = Split(dataset)
    return split.job(named_plan(Task.of(split)), run)


def _train(session: Session, given: Split) -> Run:
    stated = given.bound.spec
    if stated.recipe.train and stated.recipe.train.method:
        choice = Choice(named_plan(Task.of(given)), Division(given))
        statements = tuple(choice.plan.layers_statements(stated.network))
    else:
        choice = choose(session, given)
        *settings, train_line = choice.plan.statements(stated.network)
        added = [source_statement("validate", choice.division.added)] if choice.division.added else []
        statements = (*settings, *added, train_line)
    notes = choice.notes
    if stated.network.penalty == "auto" and choice.plan.training.method != "lm":
        choice = _with_penalty(session, choice)
        notes = (f"`regularize auto` chose lambda = {choice.plan.penalty:g} by validation",)
    outcome = _carry_out(session, choice)
    return replace(outcome, choices=statements, notes=outcome.notes + notes, remarks=outcome.remarks + notes)


def _with_penalty(session: Session, choice: Choice) -> Choice:
    plan, division = choice.plan, choice.division
    if not division.validated:  # these rows are held out for the search alone, so the last fit gets them back
        division = Division(division.given, own_validation(division.given.rows))
        plan = replace(plan, training=replace(plan.training, refit=True))
    trial = choose_penalty(session, plan, division)
    return Choice(trial.plan, division, trial)


def _carry_out(session: Session, choice: Choice) -> Run:
    plan, division, trial = choice.plan, choice.division, choice.trial
    refitting = division.refits(plan.training)
    if trial is None:
        stage = "Validating" if refitting else "Training"
        [trial] = session.run(
            stage, [plan], division.validated or [division.given], division.keeps_best(plan.training)
        )
    results = trial.succeeded()
    if not refitting:
        return _outcome(_no_worse_than_start(results[0]))
    epochs = max(1, round(sum(each.fit.kept_epoch for each in results) / len(results)))
    stop_at = epochs if plan.training.patience else None
    [final] = session.run("Training", [plan], [division.whole], stop_at=stop_at)[0].succeeded()
    return replace(
        _outcome(_no_worse_than_start(final)),
        held_out=HeldOut(tuple(each.split.score(each.fit.network) for each in results)),
        validation_curve=results[0].fit.validation_curve,
    )


def _no_worse_than_start(result: Result) -> Result:
    """A model that was already trained keeps its weights unless the new ones cost less."""
    job, done = result.job, result.fit
    if not job.spec.trained or done.network.sizes != job.spec.network.sizes:
        return result
    start = replace(job.spec.network, penalty=done.network.penalty)
    objective = objective_of(replace(job, spec=replace(job.spec, network=start)))
    if objective.cost(unroll(done.network.thetas)) <= objective.cost(unroll(start.thetas)):
        return result
    stop = f"{plural(done.epochs, 'more epoch')} did not lower the cost, so the weights are unchanged."
    return replace(result, fit=replace(done, network=start.with_thetas(start.thetas), stop=stop))


def _outcome(result: Result) -> Run:
    done, spec, lessons = result.fit, result.job.spec, tuple(_lessons(result))
    return Run(
        spec=replace(spec, network=done.network),
        dataset=result.split.dataset,
        method=str(result.job.training.method),
        epochs=done.epochs,
        seconds=0.0,
        stop=done.stop,
        interrupted=False,
        training_curve=done.training_curve,
        validation_curve=done.validation_curve,
        restart_costs=result.restart_costs,
        notes=result.split.bound.notes + lessons,
        remarks=lessons,
    )


def _lessons(result: Result) -> list[str]:
    notes = []
    layers = zip(result.job.spec.network.layers[:-1], result.fit.network.layers, strict=False)
    for number, (before, after) in enumerate(layers, 1):
        assert isinstance(after.weights, Matrix)
        units = after.weights.values
        if before.weights == Zeros() and len(units) > 1 and np.allclose(units, units[0]):
            notes.append(
                f"the units of Theta{number} started from zeros and stay identical, since each gets the same "
                "gradient; `weights random` breaks the symmetry"
            )
    costs, rate = result.fit.training_curve.costs, result.job.training.rate
    if rate and costs and result.fit.cost > 2 * costs[0] and not result.job.spec.trained:
        notes.append(f"the cost rose during training; try a smaller rate, such as `rate {rate / 10:g}`")
    return notes
