"""nnspec as scikit-learn estimators, and scikit-learn's networks as nnspec models."""

from nnspec.extras import require

require("sklearn", "sklearn", "nnspec.sklearn")

from nnspec.sklearn.estimators import NNClassifier, NNRegressor  # noqa: E402
from nnspec.sklearn.mlp import from_estimator  # noqa: E402

__all__ = ["NNClassifier", "NNRegressor", "from_estimator"]
