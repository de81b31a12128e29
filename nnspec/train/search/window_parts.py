"""Examples with every feature of their windows -> those with the parts that are worth their size."""

from dataclasses import replace

from nnspec.dataset import Dataset
from nnspec.dataset.series.windows import USUAL_PARTS, chooses_parts, features_of
from nnspec.ir.columns import WINDOW_PARTS, Window
from nnspec.ir.recipe import Training
from nnspec.ir.writer import past_statement
from nnspec.support.findings import Finding
from nnspec.support.wording import listing
from nnspec.train.engine import Engine
from nnspec.train.search.candidates import candidate_of, hidden_layers
from nnspec.train.splits import Split
from nnspec.train.validation import plan_validation

_OPTIONS = (USUAL_PARTS, WINDOW_PARTS[:1], WINDOW_PARTS)
_CLEARLY_BETTER = 0.9  # as a share of the held-out error
_WINDOWS_SEEN = 100_000  # by each trial


def with_best_parts(engine: Engine, dataset: Dataset) -> Dataset:
    """A small network tries each choice."""
    past = dataset.schema.past
    if not (past and chooses_parts(dataset.spec)):
        return dataset
    assert isinstance(past.statement, Window)
    features = features_of(past)

    def narrowed(parts: tuple[str, ...]) -> Dataset:
        inputs = (
            each
            for each in dataset.schema.inputs
            if each.name not in features or features[str(each.name)].part in parts
        )
        return replace(dataset, schema=replace(dataset.schema, inputs=tuple(inputs)))

    first = Split(narrowed(USUAL_PARTS))
    validation, errors = plan_validation(first, "blend"), {}
    training = Training(
        "adam", 0.005, batch=64, epochs=min(_WINDOWS_SEEN // first.rows + 1, 40), schedule="linear", decay=0.1
    )
    for parts in _OPTIONS if validation.folds else ():
        own = validation if parts == USUAL_PARTS else validation.under(narrowed(parts))
        candidate = candidate_of(own.given, training, hidden_layers(own.given, 32, 1), dropout=0.1)
        candidate = replace(candidate, recipe=replace(candidate.recipe, budget=None)).with_options(
            average=None
        )
        [trial] = engine.validate(f"Trying {listing(parts)}", [candidate], own)
        errors[parts] = trial.error * (_CLEARLY_BETTER if parts == USUAL_PARTS else 1)
        engine.forget()
    parts = min(errors, key=errors.__getitem__, default=USUAL_PARTS)
    statement = past_statement(Window(past.statement.rows, parts))
    finding = Finding(
        "past", f"the network sees each window's {listing(parts)}", statement, evidence={"parts": list(parts)}
    )
    return replace(narrowed(parts), findings=(*dataset.findings, finding))
