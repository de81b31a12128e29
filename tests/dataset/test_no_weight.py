"""A row of weight 0 acts as if it were deleted."""

import numpy as np
import pytest
from tabular import csv_text

import nnspec


@pytest.mark.slow
@pytest.mark.parametrize("rest", ["train", "test 25%; train lbfgs epochs 20", 'test "f.csv"; train adam'])
@pytest.mark.parametrize("has_classes", [False, True])
def test_the_model_and_the_scores_are_those_without_the_rows(tmp_path, rest, has_classes):
    random = np.random.default_rng(0)
    x, w = random.normal(size=200).round(3), random.integers(4, size=200)
    y = (x + random.normal(size=200)).round(3)
    columns = {"x": np.where(w, x, 1e4), "town": np.where(w, random.choice(["a", "b"], 200), "c"), "w": w}
    columns["y"] = np.where(w, np.where(y > 0, "yes", "no"), "void") if has_classes else np.where(w, y, 1e6)
    results = []
    for kept in (w >= 0, w > 0):
        text = csv_text(**{name: cells[kept] for name, cells in columns.items()})
        (tmp_path / "f.csv").write_text(text, encoding="utf-8")
        results.append(nnspec.parse(f'data "f.csv"; weigh by w; {rest}', tmp_path).run())
    whole, without = results
    assert whole.model == without.model and whole.scores == without.scores
    [finding] = [each for each in whole.findings if each.kind == "no_weight"]
    assert finding.evidence == {"rows": np.count_nonzero(w == 0)}
