"""A subject's id keeps its rows together even where a data frame holds it as the index."""

import numpy as np
import pandas as pd
import pytest

import nnspec
from nnspec.dataset import prepare
from nnspec.tables.formats.objects import from_python


@pytest.mark.parametrize("apart", [False, True], ids=["one table", "X and y"])
def test_an_index_of_subjects_groups_the_split(apart):
    random, patients = np.random.default_rng(0), np.repeat(np.arange(40), 5)
    frame = pd.DataFrame(
        random.normal(size=(40, 3))[patients] + random.normal(0, 0.01, (200, 3)), columns=[*"abc"]
    )
    frame = frame.assign(ill=random.choice(["no", "yes"], 40)[patients]).set_index(
        pd.Index(patients, name="patient_id")
    )
    table = from_python(frame[[*"abc"]], frame["ill"]) if apart else from_python(frame)
    dataset = prepare(nnspec.parse("test 25%; train").spec, table)
    assert not set(patients[dataset.train.source_rows]) & set(patients[dataset.test.source_rows])
    assert (dataset.schema.input_names, dataset.schema.header) == (("a", "b", "c"), ())
