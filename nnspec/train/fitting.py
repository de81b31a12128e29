"""Job -> Fit: one run of one method."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

import numpy as np

from nnspec.ir.initial_weights import initial_thetas, seed_of_run
from nnspec.ir.network import unroll
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.objective import Objective
from nnspec.kernels.stepper import Stepper, Update
from nnspec.kernels.threads import single_threaded_blas, stop_requested
from nnspec.train.jobs import Fit, Job
from nnspec.train.methods.descent import descend
from nnspec.train.methods.settings import ADAM_BETA2, STEPPED_METHODS, rates
from nnspec.train.stopping import Monitor

Report = Callable[[float, int, float], None]  # takes the share done, the epoch and the cost

_WORK_PER_CALL = 10**9  # weights times rows: about a tenth of a second
_WORK_PER_STEP = 4000  # what even the smallest step costs, in the same unit


def fit(job: Job, report: Report | None = None, objective: Objective | None = None) -> Fit:
    """Raises TrainingError on divergence. After Ctrl-C it returns what it has, marked as interrupted.

    For gd, cg and lbfgs, an `objective` over rows that live elsewhere takes the place of the job's own.
    """
    seed = seed_of_run(job.spec.recipe.seed, job.run)
    theta = unroll(initial_thetas(job.spec.network, seed))
    if job.training.method in STEPPED_METHODS and objective is None:
        return _fit_in_steps(job, theta, seed, report)
    return _fit_by_descent(job, objective or objective_of(job), theta, report)


def objective_of(job: Job) -> Objective:
    """J on the job's training rows, without dropout."""
    network, recipe = job.spec.network, job.spec.recipe
    backprop = Backprop(network, job.examples, job.training.smoothing or 0.0)
    return Objective(
        backprop, len(job.examples), network.shapes, _penalty(job), recipe.frozen_layers, recipe.frozen_biases
    )


def _penalty(job: Job) -> float:
    penalty = job.spec.network.penalty
    return 0.0 if penalty == "auto" else penalty or 0.0


def _fit_by_descent(job: Job, objective: Objective, theta: np.ndarray, report: Report | None) -> Fit:
    network, monitor = job.spec.network, Monitor(job)
    if job.training.method == "gd":  # the one that can go uphill
        monitor.begin(objective.cost(theta))
    if job.training.method == "lm":
        # Only lm needs SciPy, which is slow to import; its BLAS must be loaded before it can be held.
        levenberg = import_module("nnspec.train.methods.levenberg")
        curvature = levenberg.Curvature(network, job.examples, objective.source)
        epochs = levenberg.levenberg_marquardt(objective, curvature, theta, network)
    else:
        epochs = descend(objective, theta, job.training, network.precision or "float64")
    try:
        with single_threaded_blas(), np.errstate(all="ignore"):
            for theta, cost in epochs:
                monitor.record([cost])
                if monitor.epoch % monitor.interval == 0:
                    monitor.look(theta, objective.penalty)
                if report:
                    report(monitor.epoch / monitor.limit, monitor.epoch, cost)
                if stop_requested():
                    raise KeyboardInterrupt
                if monitor.finished:
                    break
    except KeyboardInterrupt:
        if not monitor.epoch:
            raise
        return monitor.cut_short(theta, objective.penalty)
    if not monitor.epoch:
        monitor.cost = objective.cost(theta)
        monitor.begin(monitor.cost)
    if not monitor.epoch or monitor.epoch % monitor.interval:
        monitor.look(theta, objective.penalty)
    return monitor.result()


def _fit_in_steps(job: Job, theta: np.ndarray, seed: int, report: Report | None) -> Fit:
    network, training, rows = job.spec.network, job.training, len(job.examples)
    update = _update(job, seed)
    stepper, monitor = Stepper(network, job.examples, theta, update), Monitor(job)
    per_epoch = stepper.steps_per_epoch
    per_call = max(
        1, _WORK_PER_CALL // (len(theta) * (update.batch + 16) + 100 * update.batch + _WORK_PER_STEP)
    )
    last_batch = rows - (per_epoch - 1) * update.batch

    def advance(steps: int) -> np.ndarray:
        first = stepper.step
        costs = stepper.advance(rates(training, first, steps, per_epoch * (training.epochs or 0)))
        if stop_requested():
            raise KeyboardInterrupt
        if not first:
            monitor.begin(costs[0])
        if report:
            cost = float(costs[-per_epoch:].mean())
            report(stepper.step / (per_epoch * monitor.limit), -(-stepper.step // per_epoch), cost)
        return costs

    try:
        while not monitor.finished:
            before_look = min(
                monitor.interval - monitor.epoch % monitor.interval, monitor.limit - monitor.epoch
            )
            epochs = min(before_look, max(1, per_call // per_epoch))
            steps = epochs * per_epoch
            with np.errstate(all="ignore"):
                parts = [advance(min(per_call, steps - done)) for done in range(0, steps, per_call)]
                costs = np.concatenate(parts).reshape(epochs, per_epoch)
                sums = update.batch * costs[:, :-1].sum(axis=1) + last_batch * costs[:, -1]
            monitor.record((sums / rows).tolist())
            if epochs == before_look:
                monitor.look(stepper.theta, update.penalty)
    except KeyboardInterrupt:
        if not stepper.step:
            raise
        return monitor.cut_short(stepper.theta, update.penalty)
    if monitor.epoch == 0:
        monitor.look(theta, update.penalty)
    result = monitor.result()
    if (training.restarts or 1) > 1:  # runs are compared by J itself, not by its mean over noisy batches
        return replace(result, cost=objective_of(job).cost(unroll(result.network.thetas)))
    return result


def _update(job: Job, seed: int) -> Update:
    training, recipe, rows = job.training, job.spec.recipe, len(job.examples)
    return Update(
        method="adam" if training.method == "adam" else "sgd",
        batch=min(training.batch or rows, rows),
        momentum=training.momentum or 0.0,
        beta2=ADAM_BETA2,
        penalty=_penalty(job),
        decay=training.decay or 0.0,
        dropout=recipe.dropout or 0.0,
        smoothing=training.smoothing or 0.0,
        frozen_layers=recipe.frozen_layers,
        frozen_biases=recipe.frozen_biases,
        seed=seed,
    )
