"""The candidates that a bare `train` keeps -> their last fits, the model's members, and the words for it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Network
from nnspec.support.wording import plural
from nnspec.train.jobs import Fit
from nnspec.train.run import Curve, Run
from nnspec.train.search.contest import Candidate, Contest, widened
from nnspec.train.search.outputs import LOG
from nnspec.train.search.rows import Rows
from nnspec.train.splits import Split

SOLVED = 0.01  # classes with this share of a constant guess's loss have nothing more to gain
_MOST_MEMBERS, _MODEL_WEIGHTS, _ROWS_PER_MEMBER = 8, 600_000, 50

_Fits = Sequence[Sequence[Fit]]  # of each candidate


@dataclass(frozen=True, eq=False)
class Selection:
    candidates: Sequence[Candidate]
    weights: np.ndarray | None  # None for a single candidate that is kept as it is
    z: np.ndarray  # of the held-out rows
    reason: str

    @property
    def rows(self) -> Rows:
        return self.candidates[0].rows

    @cached_property
    def shares(self) -> np.ndarray:
        return np.ones(1) if self.weights is None else self.weights / self.weights.sum()

    @cached_property
    def held_out_z(self) -> np.ndarray:
        """As the model would give it."""
        return self.z + smearing(self.rows, self.z)

    @cached_property
    def has_bins(self) -> bool:
        return bool(self.rows.bins) and any(
            each.job.style and each.job.style.bins for each in self.candidates
        )

    @cached_property
    def split(self) -> Split:
        return self.rows.split if self.has_bins or not self.rows.bins else Split(self.rows.plain)

    def model_of_fold(self, fold: int) -> ModelIR:
        fits = [[each.fits[fold]] for each in self.candidates]
        return ModelIR(self.split.pipeline, self._members(fits, self.has_bins))

    def run(self, contest: Contest, reasons: Sequence[str]) -> Run:
        """Fits the model, where the folds' own fits are not to be its members."""
        rows, folding, place = self.rows, self.rows.folding, int(self.shares.argmax())
        leader, dataset = self.candidates[place], self.split.dataset
        fits: _Fits = [each.fits for each in self.candidates]
        so_far = replace(leader.fits[0], members=self._members(fits, True), validation_cost=-math.inf)
        contest.offer(leader.job, so_far)
        if folding.refits:
            fits = contest.refit(self.candidates, self._counts())
        else:
            dataset = replace(folding.datasets[0], schema=dataset.schema)
        last = fits[place][0]
        curves = leader.fits[0].loss_curves or (last.cost_curve, Curve())
        chosen = f"Ran for the {plural(last.kept_epoch, 'epoch')} that validation chose."
        return Run(
            model=ModelIR(self.split.pipeline, self._members(fits, self.has_bins)),
            dataset=dataset,
            recipe=leader.job.recipe,
            epochs=last.kept_epoch,
            stop=chosen if leader.job.style else last.stop,
            training_curve=curves[0],
            validation_curve=curves[1],
            held_out=rows.held_out(self.held_out_z),
            choices=as_choices([*self._described(fits), *reasons, self.reason]),
            fitted=self.split.fitted,
        )

    def _counts(self) -> list[int]:
        """More runs of a style even out its luck, for as long as the model stays quick to load."""
        rows, targets, pairs = (
            self.rows.split.rows,
            self.rows.targets,
            list(zip(self.candidates, self.shares, strict=True)),
        )
        units = self.split.network.sizes[0]
        size = sum(share * replace(each.job.network, inputs=units).weight_count for each, share in pairs)
        total = min(_MOST_MEMBERS, _MODEL_WEIGHTS / size, rows / _ROWS_PER_MEMBER)
        if targets.activation != "linear" and targets.unexplained(self.z) < SOLVED:
            total = 1
        counts = []
        for each, share in pairs:
            is_curve = each.job.training.method == "lm" and rows >= 10 * _ROWS_PER_MEMBER
            most = _MOST_MEMBERS if each.job.style else 3 if is_curve else 1
            counts.append(min(max(round(total * share), 1), most))
        return counts

    def _members(self, fits: _Fits, has_bins: bool) -> tuple[Member, ...]:
        """The weights' sum, which calibrates the blend, goes into each one's last layer."""
        rows, members = self.rows, []
        precision = rows.network.precision or ("float64" if self.weights is None else "float32")
        scale = 1.0 if self.weights is None else float(self.weights.sum())
        shift = (1 - scale) * rows.targets.constant + smearing(rows, self.z)
        tolerance = min(0.03, math.sqrt(rows.targets.unexplained(self.z)) / 15)
        for each, own, share in zip(self.candidates, fits, self.shares, strict=True):
            for done in own:
                network = _calibrated(replace(done.network, precision=precision, penalty=0.0), scale, shift)
                network = widened(network, each.view) if has_bins else network
                network = _rounded(network, tolerance) if each.job.style else network
                members.append(Member(network, share / len(own)))
        return _with_short_shares(members)

    def _described(self, fits: _Fits) -> Iterator[str]:
        for each, own, share in zip(self.candidates, fits, self.shares, strict=True):
            hidden, what = each.job.network.layers[:-1], "a linear model"
            if hidden and hidden[0].activation:
                layers = f"{plural(len(hidden), f'{hidden[0].activation.name} layer')} of {hidden[0].size}"
                networks = plural(len(own), f"{each.name} network" if each.job.style else "network")
                epochs = plural(own[0].kept_epoch, "epoch")
                what = f"{networks} with {layers}, by {each.job.training.method} for {epochs}"
            yield f"{share:.0%}: {what}" if len(self.candidates) > 1 else what
        if self.has_bins:
            columns = plural(len(self.rows.bins), "numeric column")
            yield f"up to {max(self.rows.bins.values())} bins for each of {columns}, to follow bends"


def as_choices(lines: Sequence[str]) -> tuple[str, ...]:
    """No statement gives a blend, so what was chosen is said in comments."""
    return (*(f"# {line}" for line in lines), "train")


def smearing(rows: Rows, z: np.ndarray) -> float:
    """What to add to z, so that a logarithm that nnspec chose gives the mean, not the median."""
    column = rows.split.pipeline.outputs[0]
    stated = (each.encodings for each in rows.plain.spec.columns.described if each.name == column.name)
    if column.encodings != (LOG,) or any(stated):
        return 0.0
    scale = column.scale or 1.0
    return rows.targets.loss(z) * scale


def _calibrated(network: Network, scale: float, shift: np.ndarray) -> Network:
    last = network.thetas[-1] * np.float64(scale)
    last[:, 0] += shift
    return network.with_thetas([*network.thetas[:-1], last])


def _rounded(network: Network, tolerance: float) -> Network:
    """To digits that matter beside the model's own errors, which halves its file."""
    sizes = (tolerance * float(np.sqrt(np.mean(theta[:, 1:] ** 2))) + 1e-30 for theta in network.thetas)
    thetas = zip(network.thetas, sizes, strict=True)
    return network.with_thetas(
        [theta.astype(float).round(-math.floor(math.log10(size))) + 0.0 for theta, size in thetas]
    )


def _with_short_shares(members: list[Member]) -> tuple[Member, ...]:
    shares = [max(round(each.share, 6), 1e-6) for each in members]
    shares[int(np.argmax(shares))] += 1 - sum(shares)
    return tuple(
        Member(each.network, round(float(share), 6)) for each, share in zip(members, shares, strict=True)
    )
