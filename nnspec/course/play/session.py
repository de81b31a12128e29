"""One page's state: its spec's text, and the weights that training or dragging has led to."""

from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from nnspec import language
from nnspec.course.play import editing
from nnspec.course.play.folder import TEXT_BYTES, Folder
from nnspec.course.play.scene import Scene
from nnspec.course.play.training import LiveTraining
from nnspec.course.scope import refuse_beyond_course
from nnspec.dataset import Dataset, header_hints, load_rows, prepare
from nnspec.dataset.starter import starter_text
from nnspec.ir.model import Member, ModelIR
from nnspec.ir.network import Matrix, Network, roll
from nnspec.ir.recipe import METHODS, Training, with_defaults
from nnspec.ir.spec import SHAPES, File, Generated, SpecIR
from nnspec.ir.writer import columns_statements, sources_statements, train_statement
from nnspec.maths.activations import ACTIVATIONS
from nnspec.results.expectations import check_expectations
from nnspec.support.diagnostics import SpecError, error
from nnspec.tables.table import Table
from nnspec.train.candidate import Job
from nnspec.train.trainer import starting_model

SPEC_NAME = "SPEC"  # a fix that names a command then reads `nnspec sweep SPEC`
_OPENING = """\
# Edit any line.
data spirals 400 noise 0.03
test 30%

layers 2 -> 8 tanh -> 8 tanh -> 1
train adam rate 0.03

expect test accuracy >= 95%
"""
_DRAGGED_DIGITS, _KEPT_DIGITS = 4, 7
_MOST_WRITTEN_WEIGHTS = 20_000
Answer = dict[str, Any]


class Session:
    """Each request brings the page's text, so the text is always the truth."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._first_name = folder, name
        self._text: str | None = None  # that the scene was built from
        self._home = Path()  # the spec's own folder
        self._scene: Scene | None = None
        self._network = Network()  # with the present weights
        self._epoch = 0.0
        self._training: LiveTraining | None = None
        self._axes: list[str] = []
        self._table: tuple[object, Table] | None = None  # the last data file, and what identifies it
        self._news: Answer = {}

    def news(self) -> Answer:
        """What the page has yet to be told, whether or not the request succeeded."""
        news, self._news = self._news, {}
        return news

    def answer(self, request: dict[str, Any]) -> Answer:
        action, text = request["do"], request.get("text", "")
        name = (request.get("name") or self._first_name) if action == "open" else request.get("name")
        if action == "save":
            held = self._folder.save(str(name), text, request.get("replaces"))
            return {"saved": name, "files": self._files(name)} if held is None else {"conflict": held}
        if action == "open":
            text = self._folder.read(name) if name else _OPENING
            self._scene, self._axes = None, []
            self._news |= {"opened": name, "text": text, "files": self._files(name)}
        self._move_to(name)
        if action == "table":
            text = self._news["text"] = self._starter(request["file"])
        self._show(text)
        found = self._act(action, request, text)
        scene = self._scene
        assert scene
        found |= {"epoch": self._epoch, "frame": scene.frame(self._network)}
        if not request.get("running") or "finished" in found:
            found |= scene.findings(self._network)
            if request.get("row"):
                found["walk"] = scene.walk(self._network, int(request["row"]))
        return found | self.news()

    def _files(self, name: str | None) -> Answer:
        specs, tables = self._folder.listing(self._home_of(name))
        return {"specs": specs, "tables": tables}

    def _home_of(self, name: str | None) -> Path:
        return self._folder.spec_path(name).parent.relative_to(self._folder.root) if name else Path()

    def _move_to(self, name: str | None) -> None:
        if (home := self._home_of(name)) != self._home:
            self._home, self._text = home, None

    def _act(self, action: str, request: dict[str, Any], text: str) -> Answer:
        scene = self._scene
        assert scene
        if action == "advance":
            return self._advance(scene, float(request["epochs"]))
        if action == "reset":
            self._restart(scene)
        elif action == "axes":
            self._axes = request["axes"]
            scene.look_along(self._axes)
            self._news["layout"] = self._layout(scene)
        elif action == "change":
            spec = self._editable(scene)
            edited = editing.changed(text, spec, scene.network, request["setting"], request["value"])
            self._news["text"] = edited
            self._show(edited)
        elif action in ("drag", "keep"):
            thetas = self._rounded(scene, _DRAGGED_DIGITS if action == "drag" else _KEPT_DIGITS)
            if action == "drag":
                layer, unit, column = request["weight"]
                thetas[layer][unit, column] = request["value"]
            self._write_weights(scene, text, thetas)
        return {}

    def _show(self, text: str) -> None:
        """An edit that leaves the starting network and the rows alone, as of the rate, keeps the weights."""
        if text == self._text and self._scene:
            return
        before, scene = self._scene, Scene(*self._built(text), self._axes)
        self._text, self._scene = text, scene
        if before and _same_start(before, scene):
            if (before.dataset.spec.recipe, before.network) != (scene.dataset.spec.recipe, scene.network):
                self._network, self._training = scene.network.with_thetas(self._network.thetas), None
        else:
            self._restart(scene)
        self._news["layout"] = self._layout(scene)

    def _restart(self, scene: Scene) -> None:
        self._network, self._epoch, self._training = scene.network, 0.0, None
        self._news["restarted"] = True

    def _built(self, text: str) -> tuple[Dataset, ModelIR]:
        if len(text) > TEXT_BYTES:
            raise error(f"this spec is too long to edit in a page; the limit is {TEXT_BYTES:,} bytes")
        spec = language.parse(text, SPEC_NAME, self._folder.root / self._home)
        refuse_beyond_course(spec, "the live page")
        for column in (each for each in spec.columns.described if each.trend):
            raise error(
                f"the live page cannot keep a column `{column.trend}`",
                spec.place(f"column {column.name}"),
                "remove it",
            )
        dataset = prepare(spec, self._data_of(spec))
        check_expectations(dataset)
        recipe = replace(spec.recipe, train=_training_of(spec))
        # With no `train`, the precision is still the one that the spec itself would have.
        network = dataset.network
        if not (spec.recipe.train and spec.recipe.train.method):
            network = replace(network, precision=network.precision or "float64")
        model = starting_model(replace(dataset, spec=replace(spec, recipe=recipe), network=network))
        return dataset, replace(model, members=(Member(model.members[0].network),))

    def _data_of(self, spec: SpecIR) -> Table | None:
        """A file is read again only when it, or the way to read it, has changed."""
        files, source = self._folder.files_of(spec), spec.sources.data
        if not isinstance(source, File) or not all(path.exists() for path in files):
            return None
        key = (
            source,
            header_hints(spec),
            [(path, path.stat().st_mtime_ns, path.stat().st_size) for path in files],
        )
        if self._table is None or self._table[0] != key:
            self._table = key, load_rows(spec, source)
        return self._table[1]

    def _starter(self, name: str) -> str:
        home = self._folder.root / self._home
        self._folder.files_of(SpecIR(sources=replace(SpecIR().sources, data=File(name)), folder=home))
        spec = language.parse(starter_text(File(name), home))
        lines = [*sources_statements(spec.sources), *columns_statements(spec.columns), ""]
        return "\n".join(
            [*lines, "layers auto -> 6 tanh -> auto", train_statement(editing.DEFAULT_TRAINING), ""]
        )

    def _layout(self, scene: Scene) -> Answer:
        spec = scene.dataset.spec
        training, data = with_defaults(_training_of(spec)), spec.sources.data
        hidden = [each.name for each in scene.network.activations[:-1]]
        degree = spec.columns.polynomial.degree if spec.columns.polynomial else 1
        source = data.path if isinstance(data, File) else ""
        settings = {
            "data": data.shape if isinstance(data, Generated) else source,
            "noise": (data.noise or 0) if isinstance(data, Generated) else None,
            "polynomial": degree if data else None,
            "activation": hidden[0] if hidden else None,
            "method": training.method,
            "rate": training.rate,
            "penalty": scene.network.penalty,
        }
        activations = [name for name, each in ACTIVATIONS.items() if each.formula]
        choices = {"data": SHAPES, "activation": list(dict.fromkeys(activations + hidden)), "method": METHODS}
        return scene.layout() | {"settings": settings, "choices": choices, "notes": _notes(scene.dataset)}

    def _advance(self, scene: Scene, epochs: float) -> Answer:
        spec = scene.dataset.spec
        if scene.dataset.train is None:
            raise error("there are no rows to train on", fix="choose a data set, or add `data`")
        stated = _training_of(spec)
        if self._training is None:
            job = Job(self._network, replace(spec.recipe, train=with_defaults(stated)), scene.examples())
            self._training = LiveTraining(job, self._epoch)
        training, left = self._training, (stated.epochs or 0) - self._epoch
        training.advance(min(epochs, left) if left > 1e-9 else epochs)
        self._epoch = training.epoch
        self._network = self._network.with_thetas(roll(training.theta, self._network.shapes))
        if training.has_converged:
            return {"finished": "The cost has stopped falling."}
        if left > 1e-9 and self._epoch > (stated.epochs or 0) - 1e-9:
            return {"finished": "The spec's epochs are done."}
        return {}

    def _editable(self, scene: Scene) -> SpecIR:
        spec = scene.dataset.spec
        if spec.trained or spec.members:
            cause = "this is a saved model, which the page's controls do not change"
            raise error(cause, fix="open the spec that trained it, or edit its text")
        return spec

    def _rounded(self, scene: Scene, digits: int) -> list[np.ndarray]:
        """Weights that the spec wrote, and that have not moved, keep all their digits."""
        if scene.network.weight_count > _MOST_WRITTEN_WEIGHTS:
            cause = f"the page writes at most {_MOST_WRITTEN_WEIGHTS:,} weights into a spec"
            raise error(cause, fix="save the spec, and run `nnspec train`")
        layers = zip(self._network.thetas, scene.dataset.network.layers, scene.network.thetas, strict=False)
        is_written = [
            isinstance(layer.weights, Matrix) and np.array_equal(now, start) for now, layer, start in layers
        ]
        is_written += [False] * (len(self._network.thetas) - len(is_written))
        return [
            (theta.astype(str) if exact else np.char.mod(f"%.{digits}g", theta)).astype(np.float64)
            for theta, exact in zip(self._network.thetas, is_written, strict=True)
        ]

    def _write_weights(self, scene: Scene, text: str, thetas: list[np.ndarray]) -> None:
        """Written weights change the defaults for scaling and the last activation, so those may be stated."""
        spec, network = self._editable(scene), scene.network
        needs_layers = "layers" not in spec.places or "logic" in spec.places
        for states_layers, scales in product((needs_layers, True), (False, True)):
            edited = editing.with_layers(text, spec, network) if states_layers else text
            edited = editing.with_weights(edited, thetas, network.biases)
            if scales:
                edited = editing.with_statement(edited, "scale", "scale auto", after="layers")
            try:
                dataset, model = self._built(edited)
            except SpecError:
                continue
            written = model.members[0].network
            if (model.pipeline, written.activations, written.loss) == (
                scene.start.pipeline,
                network.activations,
                network.loss,
            ):
                self._text, self._scene = edited, Scene(dataset, model, self._axes)
                self._network, self._training = written, None
                self._news |= {"text": edited, "layout": self._layout(self._scene)}
                return
        raise error(
            "writing these weights would change what the spec means", fix="state `layers` and `scale`"
        )


def _training_of(spec: SpecIR) -> Training:
    stated = spec.recipe.train
    return stated if stated and stated.method else editing.DEFAULT_TRAINING


def _same_start(first: Scene, second: Scene) -> bool:
    one, other = (
        (
            scene.start.pipeline,
            scene.dataset.spec.sources,
            scene.dataset.spec.recipe.seed,
            scene.network.activations,
            scene.network.shapes,
            [theta.astype(np.float32).tobytes() for theta in scene.network.thetas],
        )
        for scene in (first, second)
    )
    return one == other


def _notes(dataset: Dataset) -> list[str]:
    """Where the page does something else than `nnspec run`."""
    spec, notes = dataset.spec, []
    stated = spec.recipe.train or Training()
    if dataset.train and not stated.method:
        notes.append(f"The spec names no method, so Run uses `{train_statement(editing.DEFAULT_TRAINING)}`.")
    left_out = [f"`{name}`" for name in ("patience", "restarts", "average", "refit") if getattr(stated, name)]
    if spec.network.penalty == "auto":
        left_out.append("`regularize auto`")
    if left_out:
        notes.append(f"The page trains one network once, without {', '.join(left_out)}.")
    if len(spec.members) > 1:
        notes.append(f"This is the first of the model's {len(spec.members)} members, alone.")
    return notes
