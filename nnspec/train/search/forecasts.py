"""The search under `forecast`: a weighted mean of plain forecasts, and networks in the share that they earn.

Both are fitted to the earlier steps and scored from rolling origins. Then they are fitted to all the steps.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnspec.dataset import Dataset
from nnspec.dataset.infer.evidence import explained
from nnspec.dataset.series.forecasts import ForecastData
from nnspec.dataset.series.history import STEP, number_column
from nnspec.dataset.splits import join
from nnspec.features.look_back import AHEAD, RIVALS
from nnspec.ir.model import Errors, Factor, Member, ModelIR
from nnspec.ir.network import Layer, Network, rounded_to
from nnspec.ir.recipe import Training
from nnspec.maths.activations import LINEAR, RELU
from nnspec.maths.losses import losses_at
from nnspec.support.wording import listing, plural
from nnspec.tables.table import Table
from nnspec.train.candidate import Candidate
from nnspec.train.choice import Choice, run_of
from nnspec.train.engine import Engine, Trial
from nnspec.train.intervals import even_quantiles
from nnspec.train.run import HeldOut, Run
from nnspec.train.search.blend_choice import as_comments, short_shares
from nnspec.train.search.candidates import candidate_of, hidden_layers, is_bare
from nnspec.train.search.one_network import named_candidate
from nnspec.train.splits import Split
from nnspec.train.validation import Validation

_MEMBERS, _FIRST_MEMBERS, _EPOCHS, _LEAST_STEPS = 6, 2, 4, 400
_PICKS, _SAMPLE = 10, 20_000  # plain forecasts in the mean, and the examples that pick them
_SHARES = (0.0, 0.25, 0.5, 0.75, 0.9)  # of the networks
_MANY_FORECASTS = 30  # whole ones among the held-out steps; fewer can mislead
_CLEAR_GAIN = 0.9  # as a share of the loss, where they are fewer
_USUAL = {"walk": 0.35, "season ago": 0.25, "smoothed": 0.25, "late season": 0.15}
_DOUBT = 20  # what that usual mean is worth, in whole forecasts
_EXACT = 0.6  # a mean that has this share of the usual one's loss is beyond doubt
_QUANTILES = 199
_GROWTH = (0.1, 1.0)  # the least and the most power of the steps ahead, by which errors grow


def search_forecast(engine: Engine, dataset: Dataset) -> Choice:
    given = Split(dataset)
    validation = Validation(given, [dataset], refits=True)
    is_open = is_bare(dataset.spec) and dataset.open_layers
    candidate = _usual_candidate(given, _FIRST_MEMBERS) if is_bare(dataset.spec) else named_candidate(given)
    [trial] = engine.validate("Training", [candidate], validation)
    choice = ForecastChoice(validation, [trial], share=1.0)
    if not is_open:
        trial.succeeded()
        return choice
    assert dataset.train and dataset.schema.forecast
    # A network knows nothing of steps further ahead than any that it has seen.
    if trial.failure or number_column(dataset.train, AHEAD).max() < dataset.schema.forecast.steps / 2:
        return replace(choice, share=0.0)
    targets, plain = validation.targets, choice.plain_z
    # Only the networks see the known inputs, whose effects should not be shrunk.
    shares = (*_SHARES, 1.0) if len(dataset.schema.forecast.of) > 1 else _SHARES
    losses = {each: targets.mean_loss(plain + each * (choice.network_z - plain)) for each in shares}
    is_plain_gain = min(losses.values()) < _CLEAR_GAIN**2 * losses[0]
    if choice.whole_forecasts / _alike_series(given) < _MANY_FORECASTS / 2 and not is_plain_gain:
        losses = {each: loss * (1 if each else _CLEAR_GAIN) for each, loss in losses.items() if each <= 0.5}
    return replace(choice, share=min(losses, key=losses.__getitem__))


def _usual_candidate(given: Split, members: int) -> Candidate:
    """Short and firmly regularised, since the future is never quite like the past."""
    batch = 256 if given.rows > 20_000 else 32 if given.rows < 2000 else 64
    epochs = min(max(_EPOCHS, math.ceil(_LEAST_STEPS * batch / given.rows)), 10 * _EPOCHS)
    training = Training("adam", 0.003, batch=batch, epochs=epochs, schedule="linear", decay=0.3)
    if given.dataset.open_layers:
        training = replace(training, average=members)
    dropout = 0.2 if given.dataset.open_layers else None
    return candidate_of(given, training, hidden_layers(given, 64, 2, RELU), dropout=dropout)


def _rivals(examples: Table, split: Split) -> np.ndarray:
    """They are the first inputs."""
    return np.column_stack(
        [number_column(examples, name) for name in split.pipeline.input_names[: len(RIVALS)]]
    )


def _alike_series(split: Split) -> float:
    """How many series it takes to tell as much as one. They may err together, as one country's towns do."""
    assert isinstance(split.dataset, ForecastData)
    history, rows = split.dataset.history, _sample(split)
    steps, errors = number_column(rows, STEP), np.sign(number_column(rows, split.pipeline.output_names[0]))
    together = explained(np.unique(history.times[steps], return_inverse=True)[1], errors[None])
    return 1 + max(together, 0) * (len(history.starts) - 1)


def _forecasts_in(split: Split, examples: Table) -> float:
    """How many whole ones their steps would make if none overlapped."""
    assert split.pipeline.forecast
    return len(np.unique(number_column(examples, STEP))) / split.pipeline.forecast.steps


def _sample(split: Split) -> Table:
    return split.table.take(slice(None, None, split.rows // _SAMPLE + 1))


def _plain_weights(split: Split) -> np.ndarray:
    """Forecasts are added to the mean one at a time, each time the one that helps most (Caruana).

    The last weight is the shift, which only a quantile needs.
    """
    loss, rows = split.network.loss, _sample(split)
    assert loss
    y = number_column(rows, split.pipeline.output_names[0])[:, None]
    rivals = np.column_stack([_rivals(rows, split), np.zeros(rows.rows)]).astype(float)
    judge = replace(loss, name="absolute", setting=None) if loss.name == "quantile" else loss
    counts = np.zeros(rivals.shape[1])
    for number in range(1, _PICKS + 1):
        counts[losses_at(judge, ((rivals @ counts)[:, None] + rivals) / number, y).mean(axis=0).argmin()] += 1
    # A short history holds few ups and downs, so what did best in it is trusted only in part.
    seen = _forecasts_in(split, split.table) / _alike_series(split)
    usual = np.array([_USUAL.get(name, 0.0) for name in (*RIVALS, "smoothed")])
    weights = counts / _PICKS
    own, theirs = losses_at(judge, rivals @ np.column_stack([weights, usual]), y).mean(axis=0)
    if own > _EXACT * theirs:
        weights = (seen * weights + _DOUBT * usual) / (seen + _DOUBT)
    errors = y - (rivals @ weights)[:, None]
    shift = loss.rules.best_constant(loss, errors, np.ones(len(y))) if loss.name == "quantile" else 0
    return np.append(weights[:-1].round(2), shift)


@dataclass(frozen=True, eq=False)
class ForecastChoice(Choice):
    share: float = 1.0  # of the networks

    @property
    def _held(self) -> Table:
        assert self.validation.given.dataset.validate
        return self.validation.given.dataset.validate

    @property
    def whole_forecasts(self) -> float:
        return _forecasts_in(self.validation.given, self._held)

    @cached_property
    def plain_z(self) -> np.ndarray:
        weights = _plain_weights(self.validation.given)
        return _rivals(self._held, self.validation.given) @ weights[:-1, None] + weights[-1]

    @property
    def network_z(self) -> np.ndarray:
        return self.trials[0].outputs[0]

    @property
    def z(self) -> np.ndarray:
        if self.share in (0, 1):
            return self.network_z if self.share else self.plain_z
        return self.plain_z + self.share * (self.network_z - self.plain_z)

    def held_out(self) -> HeldOut | None:
        return self.validation.held_out([self.z])

    def fit_last(self, engine: Engine) -> Choice:
        """To all the steps and, where the latest are the test's, also to those before them."""
        [trial], dataset = self.trials, self.validation.given.dataset
        assert isinstance(dataset, ForecastData) and dataset.train
        tables = [dataset.latest, *([join(dataset.train, dataset.between)] if dataset.between else [])]
        splits = [Split(replace(dataset, train=each, validate=None, between=None)) for each in tables]
        if not self.share:
            return replace(self, last=[replace(trial, splits=[each]) for each in splits])
        candidates = [
            _usual_candidate(each, _MEMBERS) if is_bare(dataset.spec) else trial.candidate for each in splits
        ]
        work = [
            (replace(own, stop_at=trial.for_last_fit().stop_at), [each])
            for own, each in zip(candidates, splits, strict=True)
        ]
        last = engine.fit("Training on all the steps", work)
        for each in last:
            each.succeeded()
        return replace(self, last=last)

    def _model(self, trial: Trial) -> ModelIR:
        [split] = trial.splits
        if self.share == 1:
            return ModelIR(split.pipeline, trial.fits[0].members)
        networks = [_rounded(each.network) for each in trial.fits[0].members] if self.share else []
        weights, theta = _plain_weights(split), np.zeros((1, 1 + (split.network.inputs or 0)))
        theta[0, : len(weights)] = np.roll(weights, 1)
        precision = networks[0].precision if networks else "float64"
        line = Network(
            split.network.inputs,
            (Layer(1, LINEAR),),
            loss=split.network.loss,
            penalty=0.0,
            precision=precision,
        )
        shares = short_shares([1 - self.share, *(self.share / len(networks) for _ in networks)])
        return ModelIR(split.pipeline, tuple(map(Member, [line.with_thetas([theta]), *networks], shares)))

    def _errors(self) -> Errors:
        """They grow as a power of the steps ahead. With few held out, the plain forecasts' count too."""
        [split], forecast = self.last[0].splits, self.validation.given.pipeline.forecast
        assert forecast
        name = split.pipeline.output_names[0]
        errors, ahead = number_column(self._held, name) - self.z[:, 0], number_column(self._held, AHEAD)
        if self.whole_forecasts < _MANY_FORECASTS:
            rows, weights = _sample(split), _plain_weights(split)
            own = number_column(rows, name) - _rivals(rows, split) @ weights[:-1] - weights[-1]
            count = max(
                len(errors), round(len(own) * (1 - self.whole_forecasts / _MANY_FORECASTS) * (1 - self.share))
            )
            errors = np.append(errors, own[:: max(len(own) // count, 1)])
            ahead = np.append(ahead, number_column(rows, AHEAD)[:: max(len(own) // count, 1)])
        power = 0.5
        if np.ptp(ahead) >= 2:
            sizes = np.log(np.abs(errors) + np.abs(errors).mean() / 5 + 1e-12)
            power = float(np.clip(1.2 * np.polyfit(np.log(ahead), sizes, 1)[0], *_GROWTH))
        # Few forecasts have shown only a part of what can happen.
        doubt = 1 + 0.5 / math.sqrt(max(self.whole_forecasts, 1))
        errors = errors / ahead**power * doubt
        errors = np.append(errors, -errors) if self.whole_forecasts < _MANY_FORECASTS else errors
        points = np.unique(np.rint(np.geomspace(1, max(forecast.steps, 2), 12)))
        factor = Factor(AHEAD, tuple(points.tolist()), tuple(float(f"{each:.4g}") for each in points**power))
        quantiles = even_quantiles(errors, np.ones(len(errors)), _QUANTILES)
        return Errors(name, tuple(float(f"{each:.3g}") for each in quantiles), (factor,))

    def run(self) -> Run:
        [trial], [last, *scored], given = self.trials, self.last, self.validation.given
        dataset, model = given.dataset, replace(self._model(last), errors=(self._errors(),))
        if self.share or not trial.failure:
            run = run_of(last, trial, self.held_out())
        else:
            run = Run(
                model, dataset, trial.candidate.recipe, 0, "Every network diverged.", held_out=self.held_out()
            )
        return replace(
            run,
            model=model,
            dataset=dataset,
            fitted=given.fitted,
            earlier_model=self._model(scored[0]) if scored else None,
            choices=as_comments(self._described(model), dataset.spec) if is_bare(dataset.spec) and dataset.open_layers else (),
        )

    def _described(self, model: ModelIR) -> list[str]:
        if self.share == 1:
            return [f"{plural(len(model.members), 'network')} on the features of the past"]
        weights = model.members[0].weights[0][0, 1 : 1 + len(RIVALS)].tolist()
        shares = dict(zip(("smoothed", *RIVALS), (1 - sum(weights), *weights), strict=True))
        mean = listing([f"{share:.0%} {name}" for name, share in shares.items() if share > 0.01])
        lines = [f"{1 - self.share:.0%}: plain forecasts ({mean})"]
        if not self.share:
            return [*lines, "no network did clearly better on the latest steps"]
        return [
            *lines,
            f"{self.share:.0%}: {plural(len(model.members) - 1, 'network')} on the features of the past",
        ]


def _rounded(network: Network) -> Network:
    """To the digits that matter, which makes the file a quarter of the size."""
    return network.with_thetas([rounded_to(each, float(each.std()) / 64) for each in network.thetas])
