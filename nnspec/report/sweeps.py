"""A sweep -> its ranking, as sections and as the rows of a CSV file."""

from collections.abc import Sequence

from nnspec.report.document import Block, Caption, Lines, Notes, Section, TextTable, left_out
from nnspec.report.scores import figure, title_of
from nnspec.report.sections import duration
from nnspec.results.sweeps import Sweep
from nnspec.support.wording import plural
from nnspec.train.sweeps.ranking import SweepTrial

_MOST_RANKED, _MOST_FAILED = 30, 8
_BESIDE = ("log_loss", "r2")  # shown next to the measure that ranks
_WRITTEN_LIKE = {"balanced_accuracy": "accuracy", "mean_score": "r2"}


def sweep_sections(done: Sweep) -> list[Block]:
    scored = [trial for trial in done.trials if not trial.failure]
    failed = [trial for trial in done.trials if trial.failure]
    ranking = [_ranking(done, scored[:_MOST_RANKED]), _more(len(scored) - _MOST_RANKED)]
    if done.result.dataset.weight:
        ranking.append(Caption("the scores are weighted"))
    if scored[0].spreads:
        ranking.append(Caption("the scores pool all the folds; --csv has the spread of the folds' own"))
    title = f"Sweep of {plural(len(done.trials), 'candidate')} ({duration(done.seconds)})"
    failures = [f"{done.described(trial)}: {trial.failure}" for trial in failed[:_MOST_FAILED]]
    return [
        Section(title, [*ranking, Notes(done.notes)]),
        Section("Failed", [Notes(failures), _more(len(failed) - _MOST_FAILED)]),
        Section("Winner", [Notes([done.described(scored[0])])] if done.settings else []),
    ]


def _ranking(done: Sweep, trials: Sequence[SweepTrial]) -> Block:
    def column(measure: str) -> list[str]:
        like, output = _WRITTEN_LIKE.get(measure, measure), done.result.model.pipeline.outputs[0]
        cells = (
            figure(like, each.scores[measure], output) if measure in each.scores else "" for each in trials
        )
        return [title_of(measure).replace("_", " "), *cells]

    figures = list(map(column, (done.measure, *_BESIDE)))
    ranks = ["rank", *(str(rank) for rank in range(1, len(trials) + 1))]
    settings = zip(done.labels, *(trial.values for trial in trials), strict=True)
    return TextTable(list(zip(ranks, *settings, *(each for each in figures if any(each[1:])), strict=True)))


def _more(count: int) -> Block:
    return Lines([left_out(f"and {count:,} more", "--csv and --json have them all")] if count > 0 else [])


def trial_rows(done: Sweep) -> list[list[str]]:
    """A header, then every trial with every measure in full."""
    measures = list(dict.fromkeys(name for trial in done.trials for name in (done.measure, *trial.scores)))
    titles = [title for name in measures for title in (name, f"{name}_spread")]
    rows = [["rank", *done.labels, *titles, "failure"]]
    for rank, trial in enumerate(done.trials, 1):
        figures = [str(kind.get(name, "")) for name in measures for kind in (trial.scores, trial.spreads)]
        rows.append(["" if trial.failure else str(rank), *trial.values, *figures, trial.failure or ""])
    return rows
