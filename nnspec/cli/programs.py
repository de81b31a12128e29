"""A spec + the files that the command line names -> the program to work on, and the files that it reads."""

from dataclasses import replace
from pathlib import Path

from nnspec.api.model import Model
from nnspec.dataset import prepare
from nnspec.diagnostics import SpecError, error
from nnspec.ir.network import Random, WeightsFile
from nnspec.ir.sources import File, Reading
from nnspec.ir.spec import Spec
from nnspec.language.reading import inherit
from nnspec.tables.readers.files import expand
from nnspec.train import starting_spec


def with_files(program: Spec, reading: Reading, **files: Path | None) -> Spec:
    """With these files as its `data` or `test`. They are relative to the working folder, not the spec's."""
    given = {keyword: path for keyword, path in files.items() if path is not None}
    if not given:
        if reading != Reading():
            raise error("the reading options apply to a file on the command line", fix="add --data FILE")
        return program
    sources = replace(
        program.sources,
        **{
            keyword: File(_from(program.folder, path), reading_for(program, reading))
            for keyword, path in given.items()
        },  # type: ignore[arg-type]
    )
    places = {keyword: span for keyword, span in program.places.items() if keyword not in given}
    return replace(program, sources=sources, places=places)


def _from(folder: Path, path: Path) -> str:
    return str(path if folder == Path() else path.absolute())


def reading_for(program: Spec, reading: Reading) -> Reading:
    """A file on the command line inherits the options of `data`, as a `test` file does."""
    data = program.sources.data
    return inherit(reading, data.reading) if isinstance(data, File) else reading


def files_read(program: Spec, spec: Path) -> list[Path]:
    """The spec, its data and its weights: what no command may overwrite."""
    sources, network = program.sources, program.network
    named = (
        sources.data,
        sources.validate,
        sources.test,
        network.start,
        *(layer.weights for layer in network.layers),
    )
    paths = [spec]
    for each in named:
        if isinstance(each, File | WeightsFile):
            try:
                paths += expand(program.folder / each.path)
            except SpecError:  # reading it reports that nothing matches
                continue
    return paths


def has_random_weights(program: Spec) -> bool:
    network = program.network
    return any(
        isinstance(each, Random) for each in [layer.weights for layer in network.layers] or [network.start]
    )


def finished_model(program: Spec, spec: Path) -> Model:
    """For commands that use weights and learn none."""
    if has_random_weights(program):
        raise error(
            "this network's weights are random, since it has not been trained",
            program.place("weights", "layers"),
            f"run `nnspec train {spec}`, and use the model that it saves",
        )
    if program.recipe.train:
        raise error(
            "these are the weights that training starts from, not trained ones",
            program.place("train"),
            f"run `nnspec train {spec}` and use the model that it saves, or remove `train`",
        )
    return Model(starting_spec(prepare(program)))
