"""nnspec as scikit-learn estimators, and scikit-learn's networks as nnspec models."""

from nnspec.support.diagnostics import require

require("sklearn", "sklearn", "nnspec.sklearn")

from nnspec.api.sklearn.estimators import NNClassifier, NNRegressor  # noqa: E402
from nnspec.api.sklearn.mlp import from_estimator  # noqa: E402

__all__ = ["NNClassifier", "NNRegressor", "from_estimator"]
