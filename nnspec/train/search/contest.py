"""Styles and plans x folds -> candidates, each with its last z on the held-out rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from nnspec.ir.model import Member
from nnspec.ir.network import Layer, Matrix, Network
from nnspec.kernels.examples import Examples
from nnspec.kernels.forward import Forward
from nnspec.support.diagnostics import TrainingError
from nnspec.train.blending import best_of
from nnspec.train.jobs import Fit, Job, Style
from nnspec.train.plans import Plan
from nnspec.train.search.rows import Rows, View
from nnspec.train.search.styles import bounded, job_of
from nnspec.train.trials import Session, Trial

_PLAN_ROWS = 20_000  # enough to judge the few weights of a plan


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    rows: Rows
    view: View
    job: Job  # on all the training rows, with the setting that the folds prefer
    fits: Sequence[Fit]  # one for each fold
    z: np.ndarray

    @cached_property
    def loss(self) -> float:
        return self.rows.targets.loss(self.z)


def last_z(network: Network, examples: Examples) -> np.ndarray:
    bare = network.without_last_activation()
    return Forward(bare, bare.thetas, expansion=examples.expansion).outputs(examples.inputs)


def widened(network: Network, view: View) -> Network:
    """For all the pipeline's units."""
    first, *rest = network.layers
    theta = Matrix(view.widened(network.thetas[0]), network.precision or "float64")
    return replace(
        network, inputs=len(view.sources), layers=(Layer(first.size, first.activation, theta), *rest)
    )


class Contest:
    """Whatever is fitted is offered to the session, so that Ctrl-C leaves the best of it."""

    def __init__(self, session: Session, rows: Rows) -> None:
        self.session, self.rows = session, rows
        self._recipe = rows.split.dataset.spec.recipe

    def styles(self, styles: Sequence[Style], stage: str) -> list[Candidate]:
        """One that diverges is left out."""
        rows, found = self.rows, []
        styles = [bounded(style) if rows.is_logged and style.bins else style for style in styles]
        views = [rows.view(style.bins) for style in styles]
        jobs = [
            replace(
                job_of(style, rows.split.network, self._training(view), rows.split.rows, self._recipe.seed),
                owners=view.owners,
            )
            for style, view in zip(styles, views, strict=True)
        ]
        for style, view, job, fits in zip(styles, views, jobs, self._fit(stage, jobs, views), strict=True):
            if fits:
                # A fold that has stopped stays where it was.
                looks = [
                    np.concatenate([each.looks[min(look, len(each.looks) - 1)] for each in fits])
                    for look in range(max(len(each.looks) for each in fits))
                ]
                best, z = best_of(looks, rows.targets, rows.parts, calibrated=True)
                final = job if style.keeps_last else replace(job, stop_at=best + 1)
                found.append(Candidate(style.name, rows, view, final, fits, z))
        return found

    def plans(self, name: str, plans: Sequence[Plan], stage: str) -> Candidate | None:
        """The best of these, on the columns without the added bins."""
        rows, view = self.rows, self.rows.unbinned
        stated = replace(
            rows.network, precision="float64" if view.examples.inputs.itemsize == 8 else "float32"
        )
        jobs = [Job(plan.network(stated), plan.recipe(self._recipe), self._training(view)) for plan in plans]
        done = [
            each for each in zip(jobs, self._fit(stage, jobs, [view] * len(jobs)), strict=True) if each[1]
        ]
        if not done:
            return None
        helds = [held for _, held in rows.sides(view)]
        options = [
            np.concatenate([last_z(each.network, held) for each, held in zip(fits, helds, strict=True)])
            for _, fits in done
        ]
        best, z = best_of(options, rows.targets, rows.parts)
        return Candidate(name, rows, view, *done[best], z)

    def _training(self, view: View) -> Examples:
        return view.examples.take(slice(self.rows.split.rows))

    def _fit(self, stage: str, jobs: Sequence[Job], views: Sequence[View]) -> list[list[Fit]]:
        """Each job's fit on each fold, or none if one failed."""
        count = len(self.rows.folding.sides)
        work = [
            replace(
                job,
                examples=kept if job.style else kept.take(slice(None, None, len(kept) // _PLAN_ROWS + 1)),
                validation=held,
                run=fold,
                draws_curves=fold == 0,
            )
            for job, view in zip(jobs, views, strict=True)
            for fold, (kept, held) in enumerate(self.rows.sides(view))
        ]
        done: dict[int, Fit] = {}
        try:
            self.session.fit_all(stage, work, done)
        finally:
            if done:
                number = min(done, key=lambda n: (done[n].validation_cost or np.inf, n))
                members = (Member(widened(done[number].network, views[number // count])),)
                self.offer(work[number], replace(done[number], members=members))
        every = [range(first, first + count) for first in range(0, len(work), count)]
        return [[done[n] for n in own] if all(n in done for n in own) else [] for own in every]

    def offer(self, job: Job, fit: Fit) -> None:
        self.session.offer(Trial(Plan(job.training), [self.rows.split], (fit,)))

    def refit(self, candidates: Sequence[Candidate], counts: Sequence[int]) -> list[list[Fit]]:
        """So many fits of each on all the training rows. Its folds' fits stand in for any that diverge."""
        jobs = [
            replace(each.job, run=len(each.fits) + run)
            for each, count in zip(candidates, counts, strict=True)
            for run in range(count)
        ]
        fits = iter(self.session.fit_all("Training", jobs, {}))
        return [
            [each.fits[-1] if isinstance(done := next(fits), TrainingError) else done for _ in range(count)]
            for each, count in zip(candidates, counts, strict=True)
        ]
