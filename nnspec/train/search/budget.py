"""`budget N weights`: the full model teaches one small network, on the columns and bins that matter most.

The teacher labels made-up rows too, so the small network has many more to learn from than the table holds.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from nnspec.features.encoder import Encoder
from nnspec.features.pipeline import input_width
from nnspec.inference.predictor import Predictor
from nnspec.ir.columns import Column, EncodingClause, Pipeline
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Layer, Network
from nnspec.ir.recipe import Recipe, Training
from nnspec.kernels.examples import Examples
from nnspec.maths.activations import ACTIVATIONS
from nnspec.support.diagnostics import TrainingError, error
from nnspec.support.wording import plural
from nnspec.tables.cells.values import tally
from nnspec.tables.table import Table
from nnspec.train.jobs import Fit, Job, Style
from nnspec.train.run import Curve, Run
from nnspec.train.search.contest import last_z
from nnspec.train.search.rows import Rows
from nnspec.train.search.selection import Selection, as_choices
from nnspec.train.size import numbers_in, numbers_in_pipeline
from nnspec.train.trials import Session

STUDENT = Style(
    "student",
    2,
    0,
    0,
    rate=0.01,
    decay=0.01,
    dropout=0.0,
    first_rate=0.5,
    gain_rate=3,
    spread=1.0,
    patience=0,
)
_WIDTHS = (128, 64, 32, 20, 12, 8, 5, 3, 2)
_MOST_SHAPES = 5
_LESSON_ROWS, _LESSON_COPIES, _SWAPS = 30_000, 20, 0.15
_WORK = 1.5e9  # of one fit on a fold, in the unit of `styles`
_SAMPLE = 500

_Shape = tuple[Pipeline, Network]


def within_budget(session: Session, selection: Selection, full: Run) -> tuple[Run, float]:
    """Also its held-out loss. On each fold, that fold's own model is the teacher."""
    rows = selection.rows
    teachers = [selection.model_of_fold(fold) for fold in range(len(rows.folding.sides))]
    spec, random = rows.plain.spec, np.random.default_rng(rows.plain.spec.recipe.seed)
    budget, table = spec.recipe.budget or 0, full.dataset.train
    assert table is not None
    shapes = _shapes(rows, _importance(full.model, table, random), budget)
    sides = [(part.train, part.validate) for part in rows.folding.datasets if part.train and part.validate]
    lessons = [_lesson(teacher, kept, random) for teacher, (kept, _) in zip(teachers, sides, strict=True)]

    def taught(
        stage: str, work: list[tuple[_Shape, tuple[Table, np.ndarray]]], effort: float = 1
    ) -> list[Fit]:
        jobs = [_job(shape, *lesson, effort, spec.recipe.seed) for shape, lesson in work]
        fits = session.fit_all(stage, jobs, {})
        if failures := [each for each in fits if isinstance(each, TrainingError)]:
            raise failures[0]
        return [each for each in fits if isinstance(each, Fit)]

    def z_of(shape: _Shape, fit: Fit, held: Table) -> np.ndarray:
        encoder = Encoder(shape[0], shape[1].layers[-1])
        return last_z(
            fit.network, Examples(encoder.cells(held, "float32"), np.empty(0), None, None, encoder.expansion)
        )

    # The shape that follows its teacher best on unseen rows wins, so their outputs choose nothing.
    tried = taught("Trying small networks", [(shape, lessons[-1]) for shape in shapes])
    wanted = Predictor(teachers[-1]).outputs(sides[-1][1])
    gaps = [
        np.square(rows.targets.outputs(z_of(shape, fit, sides[-1][1])) - wanted).mean()
        for shape, fit in zip(shapes, tried, strict=True)
    ]
    shape, last = shapes[int(np.argmin(gaps))], tried[int(np.argmin(gaps))]
    fits = [*taught("Validating", [(shape, lesson) for lesson in lessons[:-1]]), last]
    own = np.concatenate([z_of(shape, fit, held) for fit, (_, held) in zip(fits, sides, strict=True)])
    [final] = taught("Training", [(shape, _lesson(full.model, table, random))], effort=4)
    network = replace(final.network, precision=rows.split.network.precision or "float32")
    model = ModelIR(shape[0], (Member(network.with_thetas(network.thetas)),))
    lines = [
        f"{' -> '.join(map(str, network.sizes))} on {len(shape[0].inputs)} of the "
        f"{plural(len(full.model.pipeline.inputs), 'column')}",
        f"it was taught by the model that had no budget, which has {numbers_in(full.model):,} numbers",
        f"it has {numbers_in(model):,} numbers; {cost_of_budget(selection, own)}",
    ]
    schema = replace(full.dataset.schema, inputs=shape[0].inputs, header=shape[0].header)
    run = replace(
        full,
        model=model,
        dataset=replace(full.dataset, schema=schema),
        epochs=final.epochs,
        stop=final.stop,
        training_curve=final.cost_curve,
        validation_curve=Curve(),
        held_out=rows.held_out(own),
        choices=as_choices(lines),
    )
    return run, rows.targets.loss(own)


def cost_of_budget(full: Selection, z: np.ndarray) -> str:
    targets = full.rows.targets
    ratio, measure = targets.loss(z) / max(targets.loss(full.held_out_z), 1e-300), "log loss"
    if targets.activation == "linear":
        ratio, measure = math.sqrt(ratio), "error"
    if ratio < 1.005:
        return "the budget cost nothing on the held-out rows"
    return f"the budget raised the held-out {measure} by {ratio - 1:.0%}"


def _with_columns(table: Table, rows: np.ndarray, others: dict[str, np.ndarray]) -> Table:
    """These rows, but for the named columns, which come from those."""
    columns = {name: column.take(others.get(name, rows)) for name, column in table.columns.items()}
    return Table(columns, len(rows), table.origin, table.named)


def _importance(teacher: ModelIR, table: Table, random: np.random.Generator) -> np.ndarray:
    """How far the teacher's outputs move when each column is shuffled."""
    predictor, rows = Predictor(teacher), random.permutation(table.rows)[:_SAMPLE]
    cells = predictor.encoder.cells(table.take(rows), teacher.precision)
    owners = np.array([each.columns[0] for each in predictor.encoder.lowered.inputs])
    before, shuffled = predictor.from_cells.outputs(cells), np.roll(cells, 1, axis=0)
    moved = (
        predictor.from_cells.outputs(np.where(owners == column, shuffled, cells)) - before
        for column in range(len(teacher.pipeline.inputs))
    )
    return np.array([np.square(each, dtype=float).mean() for each in moved]) + 1e-30


def _lesson(teacher: ModelIR, table: Table, random: np.random.Generator) -> tuple[Table, np.ndarray]:
    """The rows, and copies of them with some cells from other rows; and the teacher's outputs for them."""
    count = max(table.rows, min(_LESSON_ROWS, _LESSON_COPIES * table.rows))
    rows, is_copy = np.arange(count) % table.rows, np.arange(count) >= table.rows
    others = {
        name: np.where(
            is_copy & (random.random(count) < _SWAPS), random.integers(table.rows, size=count), rows
        )
        for name in teacher.pipeline.input_names
    }
    lesson = _with_columns(table, rows, others)
    return lesson, Predictor(teacher).outputs(lesson).astype(np.float32)


def _job(shape: _Shape, lesson: Table, outputs: np.ndarray, effort: float, seed: int) -> Job:
    pipeline, network = shape
    encoder = Encoder(pipeline, network.layers[-1])
    examples = Examples(encoder.cells(lesson, "float32"), outputs, expansion=encoder.expansion)
    row_work = 200 + 0.2 * network.weight_count
    epochs = round(effort * min(max(_WORK / (lesson.rows * row_work), 2), 80))
    training = Training(
        "adam", STUDENT.rate, 0.9, min(max(lesson.rows // 64, 32), 128), epochs, decay=STUDENT.decay
    )
    return Job(network, Recipe(training, seed=seed), examples, style=STUDENT)


def _shapes(rows: Rows, importance: np.ndarray, budget: int) -> list[_Shape]:
    """For each width, the most columns and bins that leave room for it."""
    stated = replace(rows.split.network, penalty=0.0, precision="float32")
    shapes: dict[int, _Shape] = {}
    pipelines = [
        (each, input_width(each), numbers_in_pipeline(each)) for each in _pipelines(rows, importance, budget)
    ]
    for hidden in (*((width, width) for width in _WIDTHS), (4,), (2,), ()):
        layers = (*(Layer(width, ACTIVATIONS["silu"]) for width in hidden), *stated.layers)
        for pipeline, units, numbers in reversed(pipelines):
            network = replace(stated, inputs=units, layers=layers)
            if network.weight_count + numbers <= budget:
                # A narrower network on the same inputs would only be weaker.
                shapes.setdefault(units, (pipeline, network))
                break
    if not shapes:
        _, units, numbers = pipelines[0]
        least = replace(stated, inputs=units).weight_count + numbers
        cause = f"the smallest model of these columns needs {least:,} numbers"
        raise error(cause, rows.plain.spec.place("budget"), f"write `budget {least} weights` or more")
    return list(shapes.values())[:_MOST_SHAPES]


def _pipelines(rows: Rows, importance: np.ndarray, budget: int) -> Iterator[Pipeline]:
    """Ever larger, each adding what is worth most for its size: a column, or more labels or bins."""
    full = rows.split.pipeline
    if full.polynomial:  # its products need every column
        yield replace(full, inputs=tuple(_binned(each, rows, 0) for each in full.inputs))
        return
    steps = [
        (worth * importance[place], place, column)
        for place, own in enumerate(full.inputs)
        for worth, column in _versions(own, rows)
    ]
    kept: dict[int, Column] = {}
    header, due = full.header or (*full.input_names, *full.output_names), 0.0
    for number, (_, place, column) in enumerate(sorted(steps, key=lambda step: -step[0]), 1):
        kept[place] = column
        if number >= due or number == len(steps):
            inputs, due = tuple(kept[each] for each in sorted(kept)), number * 1.05
            pipeline = replace(
                full, inputs=inputs, header=full.header if len(kept) == len(full.inputs) else header
            )
            yield pipeline
            if numbers_in_pipeline(pipeline) > budget:
                return


def _versions(column: Column, rows: Rows) -> Iterator[tuple[float, Column]]:
    """Ever larger, each with a guess at the share of the column's worth that one of its new units adds."""
    [stated] = (each for each in rows.plain.schema.inputs if each.name == column.name)
    if labels := column.categories:
        counts = tally(rows.split.table, column)
        commonest, size = sorted(labels, key=lambda label: -counts.get(label, rows.split.rows)), 8
        while size < len(labels) and stated.categories is None:
            yield (
                1 / size**1.5,
                replace(column, categories=tuple(filter(set(commonest[:size]).__contains__, labels))),
            )
            size *= 2
        yield 1 / (len(labels) if size == 8 else size**1.5), column
        return
    yield 1.0, _binned(column, rows, 0)
    clause = column.clause("bins") if str(column.name) in rows.bins else None
    most = len(clause.learned or ()) - 1 if clause else 0
    for count in sorted({min(count, most) for count in (4, 8, 16, 32, 64, 128) if most > 1}):
        yield 0.2 / count**2.5, _binned(column, rows, count)


def _binned(column: Column, rows: Rows, count: int) -> Column:
    """With so many of the bins that nnspec added."""
    clause = column.clause("bins")
    if not (clause and clause.learned and str(column.name) in rows.bins):
        return column
    if not count:
        return replace(column, encodings=tuple(each for each in column.encodings if each is not clause))
    edges = tuple(clause.learned[n * (len(clause.learned) - 1) // count] for n in range(count + 1))
    return column.with_clause(EncodingClause("bins", (count,), edges))
