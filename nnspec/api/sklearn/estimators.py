"""A spec -> a scikit-learn classifier or regressor, whose `model_` is an nnspec Model once it is fitted."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import _check_sample_weight, check_is_fitted, validate_data

from nnspec.api.sklearn.fitting import fit_spec, spec_of
from nnspec.ir.columns import Kind
from nnspec.support.findings import notes_of
from nnspec.tables.cells.labels import label_index
from nnspec.tables.cells.spelling import number_in
from nnspec.tables.cells.text import MISSING, MISSING_AMONG_NUMBERS, text_of, tidy
from nnspec.tables.formats.objects import table_of
from nnspec.tables.table import Table, Words


class _Estimator(BaseEstimator):
    def __init__(self, spec: str = "train", *, random_state: Any = None) -> None:
        self.spec = spec
        self.random_state = random_state

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def _fit(self, X: Any, y: Table, kind: Kind, sample_weight: Any) -> None:
        if not isinstance(self.spec, str):
            raise TypeError(f"spec must be the text of a spec, not {type(self.spec).__name__}")
        spec = spec_of(self.spec)
        if self.random_state is not None:
            spec = replace(spec, recipe=replace(spec.recipe, seed=self._seed()))
        inputs = table_of(self._checked(X, reset=True), "X")
        if inputs.rows == 1:
            raise ValueError("a network cannot be fitted to 1 sample")
        if sample_weight is not None:
            rows = np.empty(inputs.rows)
            sample_weight = _check_sample_weight(sample_weight, rows, dtype=np.float64)
            if (sample_weight < 0).any() or not sample_weight.any():
                raise ValueError("sample weights must not be negative, nor all zero")
        self.model_, self._layout, run = fit_spec(spec, inputs, y, kind, sample_weight)
        self._takes_arrays = self._layout == self.model_.model.pipeline.input_names
        self.n_iter_ = run.epochs
        self.notes_ = (run.stop, *notes_of((run.fitted or run.dataset).findings), *run.remarks)

    def _seed(self) -> int:
        random = check_random_state(self.random_state)
        return int(self.random_state if isinstance(self.random_state, Integral) else random.randint(2**31))

    def _checked(self, X: Any, reset: bool) -> Any:
        """A data frame, if its names count, and otherwise an array."""
        if hasattr(X, "columns"):
            validate_data(self, X, reset=reset, skip_check_array=True)
            if hasattr(self, "feature_names_in_"):
                return X
            return _plain(np.asarray(X))
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind in "US":
            X = np.array(X, object)  # or NumPy would turn numbers and NaN into text
        # Infinity is refused later, with its row and column.
        return _plain(validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False))

    def _outputs(self, X: Any) -> np.ndarray:
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        is_plain = type(X) is np.ndarray and X.dtype.kind in "fiu" and X.shape[1:] == (self.n_features_in_,)
        if not is_plain or hasattr(self, "feature_names_in_"):
            X = self._checked(X, reset=False)
        if isinstance(X, np.ndarray) and not self._takes_arrays:
            X = dict(zip(self._layout, X.T, strict=True))
        return self.model_.outputs(X)


def _plain(X: np.ndarray) -> np.ndarray:
    """Objects as numbers, if all of them are."""
    if X.dtype != object:
        return X
    kinds = set(map(type, X.flat))
    if kinds & {dict, list, set, tuple}:
        raise TypeError("each cell of the X argument must be a string or a number")
    return X.astype(np.float64) if all(issubclass(kind, Real) for kind in kinds) else X


def _require_y(estimator: _Estimator, y: Any) -> None:
    if y is None:
        raise ValueError(f"{type(estimator).__name__} requires y to be passed, but the target y is None")


def _output_name(y: Any) -> str | None:
    name = getattr(y, "name", None)
    return name if isinstance(name, str) and name.strip() else None


def _distinct_labels(classes: np.ndarray) -> tuple[str, ...]:
    """Classes that scikit-learn tells apart may have one text, or that of a missing cell."""
    labels: dict[str, None] = {}
    for position, value in enumerate(classes, 1):
        label = tidy(text_of(value))
        while label in labels or label in MISSING or label in MISSING_AMONG_NUMBERS:
            label = f"{label} ({position})".strip()
        labels[label] = None
    return tuple(labels)


class NNClassifier(ClassifierMixin, _Estimator):
    """A network that predicts classes.

    Parameters
    ----------
    spec : str, default="train"
        The text of a spec, such as "layers auto -> 64 relu -> auto softmax; train adam".
    random_state : int, RandomState or None, default=None
        Takes the place of the spec's `seed`, which is 0 unless it says otherwise.

    Attributes
    ----------
    model_ : nnspec.Model
    classes_ : ndarray
    n_iter_ : int
        The epochs of the last fit.
    notes_ : tuple of str
        Why the training stopped, and what it did about the rows.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        _require_y(self, y)
        name, y = _output_name(y), column_or_1d(y, warn=True)
        if y.dtype.kind not in "iubU":
            check_classification_targets(y)
        classes, codes = np.unique(y, return_inverse=True)
        if len(classes) == 1:
            raise ValueError("y holds only one class, so there is nothing to tell apart")
        labels = _distinct_labels(classes)
        words = Words(codes.astype(np.int32), labels, np.array(list(map(number_in, labels))))
        self._fit(X, Table({name or "y": words}, len(y), "y", bool(name)), "categories", sample_weight)

        # The model may order its labels otherwise, have more of them, or lack one whose rows weigh nothing.
        [output] = self.model_.model.pipeline.outputs
        known = output.categories or ()
        order = [max(label_index(output, known, label), -1) for label in labels]
        self.classes_ = classes
        self._order = None if order == list(range(len(known))) else np.array(order)
        return self

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        [(_, _, chosen)] = self.model_.predictor.encoder.columns(outputs)  # as the model decides
        if self._order is None:
            return self.classes_[chosen]
        places = self._order == chosen[:, None]
        return self.classes_[
            np.where(places.any(axis=1), places.argmax(axis=1), self._shares(outputs).argmax(axis=1))
        ]

    def predict_proba(self, X: Any) -> np.ndarray:
        """A column for each of `classes_`. Each row adds up to 1."""
        return self._shares(self._outputs(X))

    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def _shares(self, outputs: np.ndarray) -> np.ndarray:
        [(_, shares)] = self.model_.predictor.encoder.class_scores(outputs).values()
        if self._order is None:
            return shares
        shares = np.where(self._order >= 0, shares[:, self._order], 0)
        return shares / shares.sum(axis=1, keepdims=True)


class NNRegressor(RegressorMixin, _Estimator):
    """A network that predicts one quantity, or one for each column of y.

    Its parameters and attributes are those of NNClassifier, less `classes_`.
    """

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        _require_y(self, y)
        values = check_array(y, input_name="y", dtype=np.float64, ensure_2d=False, estimator=self)
        names = list(getattr(y, "columns", [_output_name(y)]))
        is_named = all(isinstance(name, str) for name in names)
        targets = dict(zip(names, values.reshape(len(values), -1).T, strict=True)) if is_named else values
        self._fit(X, table_of(targets, "y"), "quantity", sample_weight)
        return self

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        return self.model_.predictor.encoder.predictions(outputs)
