import numpy as np
import pytest
from tabular import (
    dataset_in,
    encoder_of,
    saved_encoder,
)

ADULT = 'test "adult.test" skip 1; column 15 alias ">50K." ">50K" alias "<=50K." "<=50K"'


@pytest.mark.parametrize(
    ("spec", "inputs", "units"),
    [
        ('data "titanic-train.csv"; outputs Survived', 8, 1),
        ('data "penguins.csv"; outputs species; test 20%', 7, 3),
        (f'data "adult.data"; {ADULT}', 14, 1),
        ('data "auto-mpg.data"; outputs 1', 8, 1),
        ('data "iris.data"', 4, 3),
        ('data "winequality-red.csv"; column quality categories', 11, 6),
        ('data "ENB2012_data.xlsx"; outputs Y1, Y2', 8, 2),
        ('data "robot.train"; test "robot.test"', 48, 3),
    ],
)
@pytest.mark.slow
def test_real_files_are_read_and_their_models_encode_alike(shared_data, spec, inputs, units):
    dataset = dataset_in(shared_data / "raw", spec)
    assert (len(dataset.schema.input_names), dataset.network.layers[-1].size) == (inputs, units)
    table = dataset.test or dataset.train
    encoded = encoder_of(dataset).units(table, "float32")
    assert np.abs(encoded).max() < 10
    np.testing.assert_array_equal(saved_encoder(dataset).units(table, "float32"), encoded)
