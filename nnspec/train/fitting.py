"""Job -> Fit: one run of one method."""

from collections.abc import Callable
from dataclasses import replace
from importlib import import_module

import numpy as np

from nnspec.ir.network import Network, initial_thetas, seed_of_run, unroll
from nnspec.ir.recipe import ADAM_BETA2, STEPPED_METHODS, rates
from nnspec.kernels.backprop import Backprop
from nnspec.kernels.objective import Objective
from nnspec.kernels.stepper import Stepper, Update
from nnspec.kernels.threads import single_threaded_blas, stop_requested
from nnspec.train.jobs import Fit, Job
from nnspec.train.methods.descent import Epochs, descend
from nnspec.train.stopping import Monitor

Report = Callable[[float, int, float], None]  # takes the share done, the epoch and the cost

_WORK_PER_CALL = 8 * 10**9  # bytes of weights times rows: about a tenth of a second
_WORK_PER_ROW, _WORK_PER_STEP = 1000, 50_000  # what even the smallest cost, in the same unit


def fit(job: Job, report: Report | None = None) -> Fit:
    """Raises TrainingError on divergence. After Ctrl-C it returns what it has, marked as interrupted."""
    seed = seed_of_run(job.recipe.seed, job.run)
    if job.style:
        return import_module("nnspec.train.methods.averaged").fit_averaged(job, job.style, seed, report)
    theta = unroll(initial_thetas(job.network, seed))
    if job.training.method in STEPPED_METHODS and job.sums is None:
        return _fit_in_steps(job, theta, seed, report)
    return _fit_by_descent(job, theta, report)


def objective_of(job: Job, network: Network) -> Objective:
    """J on the job's training rows, without dropout."""
    smoothing, penalty = job.training.smoothing or 0.0, _penalty(network)
    source, rows = (
        job.sums(network, smoothing)
        if job.sums
        else (Backprop(network, job.examples, smoothing), len(job.examples))
    )
    return Objective(source, rows, network.shapes, penalty, job.recipe.frozen_layers, _keeps_biases(job))


def _penalty(network: Network) -> float:
    return 0.0 if network.penalty == "auto" else network.penalty or 0.0


def _keeps_biases(job: Job) -> bool:
    return job.recipe.frozen_biases or not job.network.biases


def epochs_of(job: Job, theta: np.ndarray) -> tuple[Objective, Epochs]:
    """For a method that takes all the rows at once: J, and the weights and cost after each epoch."""
    if job.training.method != "lm":
        objective = objective_of(job, job.network)
        return objective, descend(objective, theta, job.training, job.network.precision or "float64")
    # J'J squares the rounding, so float32 only holds the finished weights.
    network = replace(job.network, precision="float64")
    examples = replace(job.examples, inputs=job.examples.inputs.astype(np.float64, copy=False))
    objective = objective_of(job, network)
    # Only lm needs SciPy, which is slow to import; its BLAS must be loaded before it can be held.
    levenberg = import_module("nnspec.train.methods.levenberg")
    curvature = levenberg.Curvature(network, examples, objective.source)
    return objective, levenberg.levenberg_marquardt(objective, curvature, theta, network)


def _fit_by_descent(job: Job, theta: np.ndarray, report: Report | None) -> Fit:
    (objective, epochs), monitor = epochs_of(job, theta), Monitor(job)
    if job.training.method == "gd":  # the one that can go uphill
        monitor.begin(objective.cost(theta))
    try:
        with single_threaded_blas(), np.errstate(all="ignore"):
            for theta, cost in epochs:
                monitor.record([cost])
                if monitor.epoch == monitor.next_look:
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
    if monitor.epoch != monitor.last_look:
        monitor.look(theta, objective.penalty, is_last=True)
    return monitor.result()


def _fit_in_steps(job: Job, theta: np.ndarray, seed: int, report: Report | None) -> Fit:
    network, training, rows = job.network, job.training, len(job.examples)
    update = update_of(job, seed)
    stepper, monitor = Stepper(network, job.examples, theta, update), Monitor(job)
    per_epoch = stepper.steps_per_epoch
    per_call = max(1, _WORK_PER_CALL // (stepper.step_work + _WORK_PER_ROW * update.batch + _WORK_PER_STEP))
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
            before_look = monitor.next_look - monitor.epoch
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
        return replace(result, cost=objective_of(job, network).cost(unroll(result.network.thetas)))
    return result


def update_of(job: Job, seed: int) -> Update:
    training, recipe, rows = job.training, job.recipe, len(job.examples)
    return Update(
        method="adam" if training.method == "adam" else "sgd",
        batch=min(training.batch or rows, rows),
        momentum=training.momentum or 0.0,
        beta2=ADAM_BETA2,
        penalty=_penalty(job.network),
        decay=training.decay or 0.0,
        dropout=recipe.dropout or 0.0,
        smoothing=training.smoothing or 0.0,
        frozen_layers=recipe.frozen_layers,
        frozen_biases=_keeps_biases(job),
        seed=seed,
    )
