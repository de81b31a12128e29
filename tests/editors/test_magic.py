"""`%%nnspec`, in a real kernel."""

import pytest
from jupyter_client.manager import start_new_kernel

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A cell -> the contents of its messages, by their types."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
        manager, client = start_new_kernel(startup_timeout=120)

    def run_cell(code):
        messages = []
        client.execute_interactive(code, output_hook=messages.append, timeout=120)
        return {each["msg_type"]: each["content"] for each in messages}

    assert "error" not in run_cell("%load_ext nnspec")
    yield run_cell
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_the_result_shows_the_diagram_and_the_scores(run):
    cell = '%%nnspec\nlayers 2 -> 2 -> 1; weights AND,NOR | OR\ndata truth "<b>" XNOR y\nexpect 0 0 -> 0'
    shown = run(cell)["execute_result"]["data"]
    assert "<svg" in shown["text/html"] and "<b>" not in shown["text/html"]
    assert all("accuracy" in form and "100" in form and "FAIL" in form for form in shown.values())


def test_rows_come_from_variables_and_the_model_goes_to_one(run):
    run("X, y = [[0], [1], [2], [3]], [1.5, 3.5, 5.5, 7.5]")
    assert "error" not in run("%%nnspec line --data X y\nlayers 1 -> 1 linear; train lbfgs")
    assert run("round(float(line.predict([[2.5]])[0]), 2)")["execute_result"]["data"]["text/plain"] == "6.5"


def test_an_error_is_shown_at_its_line_with_no_traceback(run):
    lines = run("%%nnspec\nlayers 2 -> 1 rleu")["error"]["traceback"]
    assert lines[0] == "<cell>:1:15: error: `rleu` is not an activation" and len(lines) == 4
