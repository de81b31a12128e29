import numpy as np
from training_runs import data_block

import nnspec
from nnspec.course.learning_curve import learning_curve
from nnspec.dataset import prepare


def test_a_line_fits_two_rows_and_then_closes_on_the_held_out_cost():
    random = np.random.default_rng(0)
    x = random.normal(size=(20, 1))
    text = data_block(x, 2 * x[:, 0] + random.normal(size=20)) + "layers 1 -> 1 linear; train lbfgs"
    first, *_, last = learning_curve(prepare(nnspec.parse(text).spec), points=8)
    assert (first.rows, last.rows) == (2, 16)
    assert first.train < 1e-9 < last.train
    assert abs(last.validate - last.train) < first.validate - first.train
