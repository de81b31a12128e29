"""The candidates that a bare `train` keeps -> their last fits, the model's members, and the words for it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Network
from nnspec.ir.spec import SpecIR
from nnspec.ir.writer import train_statement
from nnspec.support.wording import plural
from nnspec.train.bins import MOST_BINS, with_fewer_bins
from nnspec.train.candidate import Fit
from nnspec.train.choice import Choice, run_of
from nnspec.train.engine import Engine, Trial
from nnspec.train.run import HeldOut, Run
from nnspec.train.search.candidates import stated_training
from nnspec.train.search.outputs import smearing
from nnspec.train.splits import Split

SOLVED = 0.01  # classes with this share of a constant guess's loss have nothing more to gain
_MOST_MEMBERS, _MODEL_WEIGHTS, _ROWS_PER_MEMBER = 8, 600_000, 50


@dataclass(frozen=True, eq=False)
class BlendChoice(Choice):
    """Its trials are weighted, or it is one line or curve that no blend clearly beat."""

    weights: np.ndarray | None = None
    blended_z: np.ndarray | None = None  # of the held-out rows, under those weights
    reason: str = ""

    @property
    def z(self) -> np.ndarray:
        return self.trials[0].z if self.blended_z is None else self.blended_z

    @cached_property
    def held_out_z(self) -> np.ndarray:
        """As the model would give it."""
        return self.z + smearing(self.validation, self.z)

    @cached_property
    def shares(self) -> np.ndarray:
        return np.ones(1) if self.weights is None else self.weights / self.weights.sum()

    @property
    def has_bins(self) -> bool:
        return bool(self.validation.given.bins) and any(each.candidate.bins for each in self.trials)

    def held_out(self) -> HeldOut | None:
        validation = self.validation
        return validation.held_out(validation.by_fold(validation.targets.activation.of(self.held_out_z)))

    def fit_last(self, engine: Engine) -> BlendChoice:
        """Where there is no last fit, the fold's own fits are the members."""
        validation, leader = self.validation, self.trials[int(self.shares.argmax())]
        if self.last or not validation.refits:
            return replace(self, last=self.last or self.trials)
        every_fold = self._members(validation.given, [each.fits for each in self.trials], has_bins=True)
        so_far = replace(leader.fits[0], members=every_fold)
        engine.settle(Trial(replace(leader.candidate, bins=MOST_BINS), [validation.given], (so_far,)))
        candidates = [
            each.for_last_fit().with_options(average=count)
            for each, count in zip(self.trials, self._counts(), strict=True)
        ]
        last = engine.fit("Training", [(each, [validation.whole]) for each in candidates])
        kept = [place for place, each in enumerate(last) if not each.failure]  # one that diverges is left out
        if not kept:
            last[0].succeeded()
        weights = (
            None if self.weights is None else self.shares[kept] / self.shares[kept].sum() * self.weights.sum()
        )
        trials = [self.trials[place] for place in kept]
        return replace(self, trials=trials, weights=weights, last=[last[place] for place in kept])

    def model(self, split: Split, fits: Sequence[Fit]) -> ModelIR:
        """From one fit of each kept candidate on this split."""
        pipeline = split.pipeline
        if not self.has_bins:
            pipeline = replace(
                pipeline, inputs=tuple(with_fewer_bins(each, split.bins, 0) for each in pipeline.inputs)
            )
        return ModelIR(pipeline, self._members(split, [[each] for each in fits], self.has_bins))

    def run(self) -> Run:
        place = int(self.shares.argmax())
        last, done = self.last[place], self.last[place].fits[0]
        run = run_of(last, self.trials[place], self.held_out())
        if last.candidate.averaging:
            run = replace(run, stop=f"Ran for the {plural(done.kept_epoch, 'epoch')} that validation chose.")
        lines = [
            *self._described(),
            *(each.text for each in self.findings if each.kind == "log"),
            self.reason,
        ]
        return replace(
            run,
            model=self.model(last.splits[0], [each.fits[0] for each in self.last]),
            epochs=done.kept_epoch,
            choices=as_comments(lines, run.dataset.spec),
            findings=self.findings,
        )

    def _counts(self) -> list[int]:
        """More runs of a network even out its luck, for as long as the model stays quick to load."""
        given, targets = self.validation.given, self.validation.targets
        candidates = [each.candidate for each in self.trials]
        if stated := stated_training(given.dataset.spec).average:
            return _apportioned(stated, self.shares * [len(each.network.layers) > 1 for each in candidates])
        units = given.network.inputs if self.has_bins else given.inputs(0)
        size = self.shares @ [replace(each.network, inputs=units).weight_count for each in candidates]
        total = min(_MOST_MEMBERS, _MODEL_WEIGHTS / size, given.rows / _ROWS_PER_MEMBER)
        if not targets.is_regression and targets.unexplained(self.z) < SOLVED:
            total = 1
        counts = []
        for candidate, share in zip(candidates, self.shares, strict=True):
            most = _MOST_MEMBERS if candidate.averaging else 1
            if candidate.training.method == "lm" and given.rows >= 10 * _ROWS_PER_MEMBER:
                most = 3
            counts.append(min(max(round(total * share), 1), most))
        return counts

    def _members(self, split: Split, fits: Sequence[Sequence[Fit]], has_bins: bool) -> tuple[Member, ...]:
        """`fits` are each candidate's. The weights' sum calibrates the blend, in the last layers."""
        targets, stated = self.validation.targets, split.network
        precision = stated.precision or ("float64" if self.weights is None else "float32")
        penalty = stated.penalty if stated.penalty and stated.penalty != "auto" else 0.0
        scale = 1.0 if self.weights is None else float(self.weights.sum())
        shift = (1 - scale) * targets.constant + smearing(self.validation, self.z)
        tolerance = min(0.03, math.sqrt(targets.unexplained(self.z)) / 15)
        members = []
        for trial, own, share in zip(self.trials, fits, self.shares, strict=True):
            networks = [member.network for done in own for member in done.members]
            for network in networks:
                network = _calibrated(replace(network, precision=precision, penalty=penalty), scale, shift)
                if has_bins:
                    network = split.coarse(trial.candidate.bins).widened(network)
                if trial.candidate.averaging:
                    network = _rounded(network, tolerance)
                members.append(Member(network, share / len(networks)))
        return _with_short_shares(members)

    def _described(self) -> Iterator[str]:
        for trial, share in zip(self.last, self.shares, strict=True):
            candidate, [done], what = trial.candidate, trial.fits, "a linear model"
            hidden = candidate.network.layers[:-1]
            if hidden and hidden[0].activation:
                layers = f"{plural(len(hidden), f'{hidden[0].activation.name} layer')} of {hidden[0].size}"
                networks = plural(
                    len(done.members), f"{candidate.name} network" if candidate.averaging else "network"
                )
                epochs = plural(done.kept_epoch, "epoch")
                what = f"{networks} with {layers}, by {candidate.training.method} for {epochs}"
            yield f"{share:.0%}: {what}" if len(self.last) > 1 else what
        if self.has_bins:
            bins = self.validation.given.bins
            columns = plural(len(bins), "numeric column")
            yield f"up to {max(bins.values())} bins for each of {columns}, to follow bends"


def as_comments(lines: Sequence[str], spec: SpecIR) -> tuple[str, ...]:
    """No statement gives a blend, so what was chosen is said in comments above the spec's own `train`."""
    return (*(f"# {line}" for line in lines), train_statement(stated_training(spec)))


def _apportioned(total: int, shares: np.ndarray) -> list[int]:
    """At least one each. A share of 0 gets no more, since every run of a line is the same."""
    counts = np.ones(len(shares), int)
    while counts.sum() < total and shares.any():
        counts[np.argmax(shares / counts)] += 1
    return counts.tolist()


def _calibrated(network: Network, scale: float, shift: np.ndarray) -> Network:
    last = network.thetas[-1] * np.float64(scale)
    last[:, 0] += shift
    return network.with_thetas([*network.thetas[:-1], last])


def _rounded(network: Network, tolerance: float) -> Network:
    """To digits that matter beside the model's own errors, which halves its file."""
    thetas = []
    for theta in network.thetas:
        step = tolerance * float(np.sqrt(np.mean(theta[:, 1:] ** 2))) + 1e-30
        thetas.append(theta.astype(float).round(-math.floor(math.log10(step))) + 0.0)  # adding 0 clears a -0
    return network.with_thetas(thetas)


def _with_short_shares(members: list[Member]) -> tuple[Member, ...]:
    shares = [max(round(each.share, 6), 1e-6) for each in members]
    shares[int(np.argmax(shares))] += 1 - sum(shares)
    return tuple(
        Member(each.network, round(float(share), 6)) for each, share in zip(members, shares, strict=True)
    )
