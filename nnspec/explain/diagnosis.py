"""Someone's own gradient -> whether it is right, where it differs, and the mistake that explains it."""

from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from nnspec.dataset import Dataset
from nnspec.diagnostics import error, plural
from nnspec.explain.gradient_files import Claim, read_claim
from nnspec.explain.mistakes import Gradients, Mistake
from nnspec.explain.rows import scales_inputs
from nnspec.features.pipeline import lower
from nnspec.gradient_check.check import rows_to_check
from nnspec.ir.model import Model
from nnspec.ir.network import Network, roll
from nnspec.ir.recipe import Recipe

# Errors of arithmetic, relative and absolute: float64's, then those of float32 or of central differences.
# The finer comes first, since a small penalty would hide in the coarser.
_NOISE = ((1e-10, 1e-14), (2e-5, 2e-7))
_LISTED_WEIGHTS = 4  # of each layer
_EVIDENCE = 3  # entries that must pin down a fitted number


class Difference(NamedTuple):
    unit: int  # from 1
    column: int  # 0 is the bias
    claimed: float
    right: float


class LayerDifferences(NamedTuple):
    layer: int  # 1 is Theta1
    wrong: np.ndarray  # shaped like the Theta; True where a weight's gradient differs
    largest: tuple[Difference, ...]

    def lines(self) -> Iterator[str]:
        count, biases = int(self.wrong.sum()), int(self.wrong[:, 0].sum())
        if not count:
            yield f"Theta{self.layer}: all {self.wrong.size:,} agree"
            return
        which = ", all of them biases" if biases == count else "" if biases else ", none of them a bias"
        yield f"Theta{self.layer}: {count:,} of {self.wrong.size:,} differ{which}"
        for unit, column, claimed, right in self.largest:
            origin = f"weight {column}" if column else "bias"
            yield f"  unit {unit}, {origin}: yours is {claimed:.7g}, and should be {right:.7g}"


@dataclass(frozen=True, eq=False)
class Diagnosis:
    ok: bool
    relative_difference: float  # |yours - right| / |yours + right|
    layers: tuple[LayerDifferences, ...]
    # Each mistake that gives the file's numbers. Where `ok`, those that its digits are too few to rule out.
    explanations: tuple[Mistake, ...]
    source: str  # what was read from the file
    hints: tuple[str, ...] = ()  # what else to check, where nothing explains the difference

    @property
    def mistake(self) -> str | None:
        """The name of the one mistake that explains the difference."""
        return self.explanations[0].name if not self.ok and len(self.explanations) == 1 else None

    def lines(self) -> list[str]:
        verdict = "agrees with" if self.ok else "differs from"
        figure = f"relative difference {self.relative_difference:.2g}"
        lines = [f"Your gradient ({self.source}) {verdict} backpropagation: {figure}."]
        if self.ok:
            names = "; ".join(each.name for each in self.explanations)
            return lines + [f"Its digits are too few to rule out: {names}. Save it with more."] * bool(names)
        lines += [line for layer in self.layers for line in layer.lines()]
        if self.mistake:
            return [*lines, f"Likely mistake: {self.mistake}.", f"  fix: {self.explanations[0].advice}"]
        if self.explanations:
            lines.append(f"{len(self.explanations)} mistakes explain the difference equally well:")
            return lines + [f"  {name}: {advice}" for name, advice in self.explanations]
        return [*lines, "No single known mistake explains the difference.", *self.hints]

    def as_dict(self) -> dict[str, Any]:
        """For JSON."""
        return {
            "ok": self.ok,
            "relative_difference": self.relative_difference
            if np.isfinite(self.relative_difference)
            else None,
            "differing": [int(layer.wrong.sum()) for layer in self.layers],
            "mistake": self.mistake,
        }


@np.errstate(all="ignore")
def diagnose(model: Model, dataset: Dataset, path: str | PathLike[str]) -> Diagnosis:
    """The file holds the gradient of J on the dataset's rows, at the model's weights."""
    if len(model.members) > 1:
        cause = f"this model has {len(model.members)} members, each with a gradient of its own"
        raise error(cause, fix="compare yours on a spec of one network")
    network = model.members[0].network
    shapes = network.shapes
    claim, gradients = read_claim(Path(path), shapes), Gradients(network, rows_to_check(model, dataset))
    # A frozen weight's gradient may be given as it is, or as 0.
    counted = ~(_frozen(network, dataset.spec.recipe) & (claim.values == 0))
    right, sizes = np.where(counted, gradients.right, 0), gradients.sizes()
    candidates = [(mistake, np.where(counted, values, 0)) for mistake, values in gradients.mistaken()]
    for relative, absolute in _NOISE:
        noise = relative * sizes + absolute
        allowed = claim.rounding + noise + relative * np.abs(claim.values)
        wrong = ~(np.abs(claim.values - right) <= allowed) | np.isinf(claim.values)
        fitting = [
            mistake
            for mistake, values in candidates
            if (np.abs(claim.values - values) <= allowed).all() and (np.abs(values - right) > noise).any()
        ]
        if not np.isfinite(claim.values).all():
            fitting = []
        elif fitting or not wrong.any():
            break
    if wrong.any() and not fitting:
        fitting = list(_fitted(claim.values[counted], allowed[counted], gradients, counted))
    gap, size = np.linalg.norm(claim.values - right), np.linalg.norm(claim.values + right)
    layers = zip(*(roll(each, shapes) for each in (wrong, claim.values, right)), strict=True)
    return Diagnosis(
        ok=not wrong.any(),
        relative_difference=float(gap / (size if size > 1e-6 * gap else gap) if gap else 0.0),
        layers=tuple(_differences(number, *each) for number, each in enumerate(layers, 1)),
        explanations=tuple(dict.fromkeys(fitting)),
        source=claim.source,
        hints=tuple(_hints(model, claim, gradients)),
    )


def _frozen(network: Network, recipe: Recipe) -> np.ndarray:
    frozen = np.zeros(network.weight_count, bool)
    for number, layer in enumerate(roll(frozen, network.shapes), 1):
        layer[:, 0] = recipe.frozen_biases
        layer |= number in recipe.frozen_layers
    return frozen


def _fitted(
    claimed: np.ndarray, allowed: np.ndarray, gradients: Gradients, counted: np.ndarray
) -> Iterator[Mistake]:
    """The mistakes that have a number in them, which is fitted to the claim."""

    def multiple(part: np.ndarray, rest: np.ndarray | float) -> float | None:
        part, target = (
            part[counted] / allowed,
            (claimed - np.broadcast_to(rest, counted.shape)[counted]) / allowed,
        )
        factor = float(part @ target / (part @ part))
        is_pinned = (np.abs(factor * part) > 5).sum() >= _EVIDENCE
        return factor if is_pinned and (np.abs(target - factor * part) <= 1).all() else None

    if factor := multiple(gradients.right, 0.0):
        yield Mistake("wrong factor", f"yours is {factor:.4g} times the right gradient")
    elif factor := multiple(gradients.data, gradients.penalty):
        yield Mistake("wrong factor", f"your sum over the rows is {factor:.4g} times the right one")
    if strength := multiple(gradients.unit_penalty, gradients.data):
        found = f"yours adds (lambda/m) Theta with lambda = {strength:.4g}"
        yield Mistake(
            "wrong penalty", f"{found}, but the spec has {gradients.strength:g}, and m is {gradients.rows}"
        )


def _differences(number: int, wrong: np.ndarray, claimed: np.ndarray, right: np.ndarray) -> LayerDifferences:
    gaps = np.nan_to_num(np.abs(claimed - right)[wrong], nan=np.inf)
    places = np.argwhere(wrong)[np.sort(np.argsort(-gaps, kind="stable")[:_LISTED_WEIGHTS])].tolist()
    largest = (Difference(i + 1, j, float(claimed[i, j]), float(right[i, j])) for i, j in places)
    return LayerDifferences(number, wrong, tuple(largest))


def _hints(model: Model, claim: Claim, gradients: Gradients) -> Iterator[str]:
    if broken := int((~np.isfinite(claim.values)).sum()):
        yield f"It holds {plural(broken, 'entry', 'entries')} of NaN or infinity."
    elif claim.weights is not None and not np.allclose(claim.weights, gradients.theta, atol=1e-3):
        yield "The file's own weights are not the spec's: give them to the spec with `weights`."
    else:
        yield f"Check that it was taken at the spec's weights, on the same {plural(gradients.rows, 'row')}."
    if scales_inputs(lower(model.pipeline, model.last_layer)):
        yield "The spec scales its inputs; `scale none` leaves them as they are."
