import json

import numpy as np
import pytest
from sklearn import metrics

from nnspec.inference.scores import overall, score_classes, score_quantity


@pytest.mark.parametrize("classes", [2, 5])
def test_class_scores_agree_with_scikit_learn(classes):
    random = np.random.default_rng(0)
    truth = random.integers(0, classes, 300)
    votes = random.integers(1, 4, (300, classes)) + np.eye(classes)[truth]  # few values, so many ties
    probabilities = votes / votes.sum(axis=1, keepdims=True)
    predicted = probabilities.argmax(axis=1)
    scores = score_classes(truth, predicted, probabilities, tuple("abcde"[:classes]), guess=1)
    ranked = probabilities[:, 1] if classes == 2 else probabilities
    assert scores.measures == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted),
            "log_loss": metrics.log_loss(truth, probabilities),
            "auc": metrics.roc_auc_score(truth, ranked, multi_class="ovr"),
        }
    )
    np.testing.assert_array_equal(scores.confusion.counts, metrics.confusion_matrix(truth, predicted))
    assert scores.baseline.accuracy == (truth == 1).mean()


def test_quantity_scores_agree_with_scikit_learn_per_output_and_overall():
    random = np.random.default_rng(0)
    truth = random.normal(size=(100, 2)) * [1, 30]
    predicted = truth + random.normal(size=(100, 2)) * [0.5, 2]
    scores = overall(
        {name: score_quantity(truth[:, n], predicted[:, n], 0.25) for n, name in enumerate("ab")}
    )
    for ours, columns in ((scores, [0, 1]), (scores.outputs["b"], [1])):
        for each, guesses in ((ours, predicted), (ours.baseline, np.full_like(truth, 0.25))):
            pair = truth[:, columns], guesses[:, columns]
            assert each.measures == pytest.approx(
                {
                    "rmse": metrics.mean_squared_error(*pair) ** 0.5,
                    "mae": metrics.mean_absolute_error(*pair),
                    "max_error": np.abs(np.subtract(*pair)).max(),
                    "r2": metrics.r2_score(*pair),
                    "mape": metrics.mean_absolute_percentage_error(*pair),
                }
            )


@pytest.mark.parametrize("positive", [0, 1])
@pytest.mark.parametrize("weights", [None, np.arange(300) % 5 / 2])
def test_scores_of_a_positive_class_and_of_weighed_rows_agree_with_scikit_learn(positive, weights):
    random = np.random.default_rng(0)
    truth = (random.random(300) < 0.15).astype(int)
    second = np.round(0.1 + 0.3 * truth + 0.5 * random.random(300), 1)
    chances, predicted = np.c_[1 - second, second], (second > 0.5).astype(int)
    scores = score_classes(truth, predicted, chances, ("a", "b"), 0, positive, weights)
    options = {"sample_weight": weights, "pos_label": positive}
    assert scores.measures == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(truth, predicted, sample_weight=weights),
            "log_loss": metrics.log_loss(truth, chances, sample_weight=weights),
            "auc": metrics.roc_auc_score(truth, second, sample_weight=weights),
            "precision": metrics.precision_score(truth, predicted, **options),
            "recall": metrics.recall_score(truth, predicted, **options),
            "f1": metrics.f1_score(truth, predicted, **options),
            "average_precision": metrics.average_precision_score(truth, chances[:, positive], **options),
        }
    )
    assert scores.baseline.average_precision == pytest.approx(np.average(truth == positive, weights=weights))
    quantity = score_quantity(second, truth, None, weights)
    assert quantity.r2 == pytest.approx(metrics.r2_score(second, truth, sample_weight=weights))
    assert quantity.mae == pytest.approx(metrics.mean_absolute_error(second, truth, sample_weight=weights))


def test_undefined_scores_are_absent_and_json_stays_valid():
    certain = score_classes(np.array([0, 0]), np.array([1, 1]), np.array([[0, 1.0]] * 2), ("a", "b"), None)
    constant = score_quantity(np.full(1000, 14.62), np.full(1000, np.inf), 1.0)
    assert certain.auc is None and constant.r2 is None and np.isfinite(certain.log_loss)
    result = json.loads(json.dumps(overall({"c": certain, "q": constant}).as_dict(), allow_nan=False))
    assert result["rmse"] is None
    assert result["outputs"]["c"]["confusion"] == {"labels": ["a", "b"], "counts": [[0, 2], [0, 0]]}
