"""`nnspec eval`: specs or models + rows -> the scores of the weights as they are."""

from dataclasses import replace
from pathlib import Path

from nnspec import language
from nnspec.cli.batch import Answer, each_spec
from nnspec.cli.options import Json, Scored, Specs, Threads
from nnspec.cli.reading import with_reading
from nnspec.cli.rendering.results import answer_of
from nnspec.cli.rendering.terminal import warn
from nnspec.cli.specs import has_random_weights, with_files
from nnspec.dataset import prepare
from nnspec.ir.sources import Reading
from nnspec.results import driver
from nnspec.support.diagnostics import error


@with_reading
def evaluate(
    specs: Specs,
    *,
    data: Scored = None,
    reading: Reading,
    as_json: Json = False,
    threads: Threads = None,
) -> None:
    """Score the weights as they are, with no training.

    \b
    Examples:
      nnspec eval penguins.trained.nn --data new.csv
      nnspec eval a.trained.nn b.trained.nn --data new.csv --json
    """

    def evaluate_one(spec_file: Path) -> Answer:
        spec = with_files(language.load(spec_file), reading, test=data)
        if has_random_weights(spec):
            warn(f"{spec_file} is not trained, so these are the scores of random weights")
        if spec.recipe.train or data:  # its expectations are about trained weights, or about other rows
            spec = replace(spec, expectations=())
        result = driver.run(prepare(spec), training=False)
        if not (result.scores or result.truth_table or result.verdicts):
            raise error("there are no rows to score", spec.place(), "give --data FILE")
        return answer_of(result)

    each_spec(specs, evaluate_one, as_json)
