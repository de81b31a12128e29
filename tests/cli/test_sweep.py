"""`nnspec sweep`, as a user runs it."""

import csv
import json
import shutil
from pathlib import Path

import pytest
from clusters import trials_folder  # noqa: F401
from typer.testing import CliRunner

import nnspec
from nnspec.cli.app import app

# ruff: noqa: F811
SPEC = (
    'data "braking.csv"; layers auto -> try(2, 6) tanh -> auto; train adam rate try(0.03, 1e30) epochs 20\n'
)


@pytest.fixture(autouse=True)
def folder(specs, tmp_path, monkeypatch, trials_folder):
    monkeypatch.chdir(shutil.copytree(specs, tmp_path / "specs"))
    Path("sizes.nn").write_text(SPEC)


def command(*arguments):
    return CliRunner().invoke(app, arguments)


@pytest.mark.slow
def test_the_example_draws_the_validation_curve():
    done = command("sweep", "sweeps/lambda.nn", "--report", "lambda.html", "--json")
    found = json.loads(done.stdout)
    assert (done.exit_code, found["ok"]) == (0, True)
    assert found["sweep"]["trials"][-1]["settings"] == {"l2": "10"}
    assert nnspec.load(found["model"]).spec.network.penalty == float(found["sweep"]["winner"]["l2"])
    assert "Sweep of l2" in Path("lambda.html").read_text(encoding="utf-8")


def test_the_table_the_csv_and_the_json_agree():
    done = command("sweep", "sizes.nn", "--csv", "trials.csv")
    assert done.exit_code == 0
    assert "has no `validate`" in done.stdout
    assert "layer 2 size 2, rate 1e30: Diverged" in done.stdout
    model = Path("sizes.trained.nn").read_bytes()
    trials = json.loads(command("sweep", "sizes.nn", "--json").stdout)["sweep"]["trials"]
    assert all(trial["resumed"] for trial in trials)
    assert Path("sizes.trained.nn").read_bytes() == model
    rows = list(csv.DictReader(Path("trials.csv").read_text().splitlines()))
    assert [row["rank"] for row in rows] == ["1", "2", "", ""]
    assert [row["failure"] or None for row in rows] == [trial["failure"] for trial in trials]
    assert (float(rows[0]["rmse"]), float(rows[0]["rmse_spread"])) == (trials[0]["mean"], trials[0]["spread"])
    first = done.stdout.splitlines()[2].split()
    assert first[:3] == ["1", *trials[0]["settings"].values()]
    assert float(first[3]) == pytest.approx(trials[0]["mean"], rel=1e-3)


def test_data_and_trials_come_from_the_command_line():
    Path("few.csv").write_text("".join(Path("braking.csv").read_text().splitlines(keepends=True)[:51]))
    found = json.loads(command("sweep", "sizes.nn", "--data", "few.csv", "--trials", "3", "--json").stdout)
    assert (found["metrics"]["train"]["rows"], len(found["sweep"]["trials"])) == (50, 3)


def test_a_failed_expectation_or_no_survivor_is_status_1():
    Path("strict.nn").write_text(SPEC + "expect validate rmse < 0.001")
    Path("wild.nn").write_text(SPEC.replace("0.03", "1e29"))
    assert [command("sweep", name).exit_code for name in ("strict.nn", "wild.nn")] == [1, 1]
    assert not Path("wild.trained.nn").exists()


@pytest.mark.parametrize(
    "options",
    [
        ["--csv", "braking.csv"],
        ["--csv", "xnor.nn"],
        ["-o", "sizes.nn"],
        ["-o", "same", "--csv", "same"],
        ["--report", "page.pdf"],
        ["--csv", "absent/trials.csv"],
    ],
)
def test_bad_outputs_are_refused_before_any_work(options, trials_folder):
    before = {path: path.read_bytes() for path in Path().glob("*.*")}
    assert command("sweep", "sizes.nn", *options).exit_code == 2
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == before
    assert not trials_folder.exists()


@pytest.mark.parametrize("name", ["run", "train"])
def test_other_commands_point_here(name):
    done = command(name, "sizes.nn")
    assert done.exit_code == 2
    assert "nnspec sweep sizes.nn" in done.stderr
