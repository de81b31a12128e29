"""An estimator warns of what it dropped, and keeps quiet about the guesses that cost nothing."""

import numpy as np
import pytest

from nnspec.support.diagnostics import DataWarning

pd = pytest.importorskip("pandas")
estimators = pytest.importorskip("nnspec.sklearn")


def test_only_the_loud_findings_are_warnings_and_notes():
    x = np.linspace(0, 1, 30)
    frame = pd.DataFrame({"id": np.arange(30), "zip": np.resize([12, 57, 90], 30), "x": x})
    with pytest.warns(DataWarning, match="^left out id: row ids$"):
        fitted = estimators.NNRegressor("layers auto -> 1 linear; train gd epochs 2").fit(frame, 2 * x)
    assert "left out id: row ids" in fitted.notes_ and not any("zip" in note for note in fitted.notes_)
