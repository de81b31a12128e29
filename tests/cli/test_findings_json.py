"""`findings` in --json, from each command that reads rows."""

import pytest


def by_kind(ran):
    [found] = ran.objects
    return {finding["kind"]: finding for finding in found["findings"]}


@pytest.mark.parametrize("command", ["run", "train"])
def test_a_run_lists_what_it_prints(nnspec, command):
    filled = by_kind(nnspec(command, "quick.nn", "--json"))["filled"]
    assert filled["statement"] is None and "sex" in filled["evidence"]["cells"]
    assert filled["text"] in nnspec(command, "quick.nn").out


@pytest.mark.slow
def test_a_sweep_lists_them_for_its_winner(nnspec, write):
    write("s.nn", 'data "braking.csv"; layers auto -> try(2, 3) tanh -> 1 linear; train lbfgs epochs 3')
    assert by_kind(nnspec("sweep", "s.nn", "--json"))["header"]["rows"] == [1]


def test_eval_and_explain_list_what_they_met_in_new_rows(nnspec, write, folder):
    nnspec("train", "quick.nn")
    write("new.csv", "A title\n" + (folder / "penguins.csv").read_text().replace("Dream", "Anvers"))
    scored = by_kind(nnspec("eval", "quick.trained.nn", "--data", "new.csv", "--json"))
    assert scored["unknown_categories"]["evidence"] == {
        "part": "test",
        "rows": 124,
        "values": {"Anvers": 124},
    }
    assert scored["titles"]["statement"].endswith('new.csv" skip 1')
    explained = by_kind(nnspec("explain", "quick.trained.nn", "new.csv", "--json"))
    assert explained["unknown_categories"]["columns"] == ["island"] and explained["titles"]["rows"] == [1]


@pytest.mark.slow
def test_folds_report_the_copies_that_they_keep_together(nnspec, write):
    rows = "".join(
        f"{n * 0.37 % 1:.3f},{n * 0.71 % 1:.3f},{n * 0.13:.2f}\n" for n in [*range(60), *range(20)]
    )
    write("c.csv", "a,b,y\n" + rows)
    write("c.nn", 'data "c.csv"; layers 2 -> 1 linear; validate 3 folds; train lbfgs epochs 3')
    ran = nnspec("run", "c.nn", "--json")
    assert by_kind(ran)["copies"]["evidence"] == {"rows": 40, "sets": 20, "among": 80}
    assert "copies" not in nnspec("run", "c.nn").out
