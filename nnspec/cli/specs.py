"""A spec + the files that the command line names -> the spec to work on, and the files that it reads."""

from dataclasses import replace
from pathlib import Path

from nnspec.dataset import model_of, reading_for
from nnspec.inference.scores import require_threshold
from nnspec.ir.model import ModelIR
from nnspec.ir.network import Random, WeightsFile
from nnspec.ir.sources import File, Reading
from nnspec.ir.spec import SpecIR
from nnspec.support.diagnostics import SpecError, error


def with_files(spec: SpecIR, reading: Reading, **files: Path | None) -> SpecIR:
    """With these files as its `data` or `test`. They are relative to the working folder, not the spec's."""
    given = {keyword: path for keyword, path in files.items() if path is not None}
    if not given:
        if reading != Reading():
            raise error("the reading options apply to a file on the command line", fix="add --data FILE")
        return spec
    sources = replace(
        spec.sources,
        **{
            keyword: File(_from(spec.folder, path), reading_for(spec, reading))
            for keyword, path in given.items()
        },  # type: ignore[arg-type]
    )
    places = {keyword: span for keyword, span in spec.places.items() if keyword not in given}
    return replace(spec, sources=sources, places=places)


def _from(folder: Path, path: Path) -> str:
    return str(path if folder == Path() else path.absolute())


def files_read(spec: SpecIR, spec_file: Path) -> list[Path]:
    """The spec, its data and its weights: what no command may overwrite."""
    from nnspec.tables.formats.files import expand  # slow to import, and a spec may have no files

    sources, network = spec.sources, spec.network
    named = (
        sources.data,
        sources.validate,
        sources.test,
        network.start,
        *(layer.weights for layer in network.layers),
    )
    paths = [spec_file]
    for each in named:
        if isinstance(each, File | WeightsFile):
            try:
                paths += expand(spec.folder / each.path)
            except SpecError:  # reading it reports that nothing matches
                continue
    return paths


def has_random_weights(spec: SpecIR) -> bool:
    return any(isinstance(each, Random) for each in spec.network.starts)


def finished_model(spec: SpecIR, spec_file: Path) -> ModelIR:
    """For commands that use weights and learn none."""
    if has_random_weights(spec):
        raise error(
            "this network's weights are random, since it has not been trained",
            spec.place("weights", "layers"),
            f"run `nnspec train {spec_file}`, and use the model that it saves",
        )
    if spec.recipe.train:
        raise error(
            "these are the weights that training starts from, not trained ones",
            spec.place("train"),
            f"run `nnspec train {spec_file}` and use the model that it saves, or remove `train`",
        )
    require_threshold(spec)
    return model_of(spec)
