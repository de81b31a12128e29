import base64
import html
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import nnspec
from nnspec.api.report import save_report

pytestmark = pytest.mark.slow

XNOR = "layers 2 -> 2 -> 1; weights AND,NOR | OR"
AWKWARD = """# </pre><script>document.title = 'run'</script>
inputs "<script>x()</script>", "$\\bad{$ 重さ"
outputs "<img src=//x>"
data { 0 1 -> "_a&b"; 1 3 -> "$^$"; 2 0 -> "</td><i>"; 3 3 -> "_a&b" }
layers 2 -> 3 -> 3 softmax
train lbfgs epochs 20
"""
# Shows the page at two widths, and writes what it measures into its own body.
HARNESS = """<body><script>
const found = [];
function clashes(page) {  // pairs of headings, labels or cells whose text overlaps
  const cells = page.querySelectorAll("h2, h3, header p, header li, .bars td, .figures td");
  const boxes = [...cells].map(cell => {
    const range = page.createRange();
    range.selectNodeContents(cell);
    return range.getBoundingClientRect();
  });
  const cross = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  return boxes.flatMap((a, place) => boxes.slice(0, place).filter(b => cross(a, b))).length;
}
for (const width of [375, 1280]) {
  const frame = Object.assign(document.createElement("iframe"), {width, srcdoc: %s});
  frame.onload = () => {
    const page = frame.contentDocument, root = page.documentElement;
    found.push({
      title: page.title, text: page.body.innerText, overflow: root.scrollWidth - root.clientWidth,
      images: [...page.images].map(image => image.naturalWidth), scripts: page.scripts.length,
      diagram: page.querySelector("svg").getBoundingClientRect().width,
      clashes: clashes(page),
      requests: frame.contentWindow.performance.getEntriesByType("resource").length,
    });
    if (found.length == 2) document.body.textContent = JSON.stringify(found);
  };
  document.body.append(frame);
}
</script>"""


def report(text, suffix=".html", data=(), **options):
    with TemporaryDirectory() as folder:
        path = Path(folder, f"report{suffix}")
        save_report(path, nnspec.parse(text).run(*data), "<b>.nn", text, **options)
        return path.read_bytes()


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page.decode())


def words_in(svg):
    return ["".join(each.itertext()) for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def plots_in(page):
    return [words_in(base64.b64decode(each)) for each in re.findall(r'svg\+xml;base64,(.*?)"', page.decode())]


def test_the_diagram_has_the_weights_and_the_gates():
    words = words_in(report(XNOR, ".svg"))
    assert {"x1 AND x2", "x1 NOR x2", "x1 XNOR x2"} <= set(words)
    weights = [word.replace("−", "-") for word in words if re.fullmatch(r"−?\d+", word)]
    assert sorted(map(int, weights)) == [-30, -20, -20, -10, 10, 20, 20, 20, 20]


def test_the_readmes_picture_is_current(specs, golden):
    golden(specs.parent / "docs" / "xnor.svg", report(XNOR, ".svg").decode())


def test_a_big_network_makes_a_small_diagram():
    svg = report("layers 500" + " -> 100" * 30, ".svg")
    assert "24 more layers" in words_in(svg)
    assert len(svg) < 100_000


def test_jupyter_needs_no_extra():
    code = f"import sys, nnspec; sys.modules['matplotlib'] = None; model = nnspec.parse({XNOR!r}).model()"
    command = [sys.executable, "-c", code + "; print(ascii(model._repr_svg_()))"]
    assert "x1 XNOR x2" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_names_stay_text_in_pictures():
    assert report(AWKWARD, ".PNG").startswith(b"\x89PNG")
    assert "<script>x()</script>" in words_in(report(AWKWARD, ".svg"))
    boundary = {word.strip() for word in plots_in(report(AWKWARD))[0]}
    assert {"$\\bad{$ 重さ", "_a&b", "$^$"} <= boundary


def test_the_same_result_gives_the_same_page():
    assert report(XNOR) == report(XNOR)


@pytest.mark.parametrize(("inputs", "plot"), [(1, "Fitted curve"), (2, "Fitted surface"), (25, None)])
def test_quantities(inputs, plot):
    x = np.random.default_rng(0).normal(size=(200, inputs))
    found = headings(report("layers auto -> 1; train lbfgs", data=(x, x.sum(axis=1) + x[:, 0] ** 2 / 9)))
    assert found[2:-2] == [*filter(None, [plot]), "Cost during training", "Predicted against actual"]


def test_pictures_as_inputs(specs, tmp_path):
    nnspec.load(specs / "digits.nn").report(tmp_path / "digits.html")
    page = (tmp_path / "digits.html").read_bytes()
    assert {"What the first layer looks for", "Confusion matrix"} <= set(headings(page))


def test_sweep_curves():
    curves = [
        ("lambda", [0, 0.01, 1, 100], [0.8, 0.9, float("nan"), 0.5], [0.1, 0.1, 0.2, 0.1], "accuracy"),
        ("activation", ["relu", "tanh"], [3.0, 2.0], [0, 0], "rmse"),
    ]
    *_, first, second = plots_in(report(XNOR, curves=curves))
    assert {"0", "0.01", "100", "lambda", "validation accuracy"} <= set(first)
    assert {"relu", "tanh"} <= set(second)


def test_another_ending_is_refused():
    with pytest.raises(nnspec.SpecError, match=r"\.html"):
        report(XNOR, ".pdf")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(nnspec.SpecError, match=r"nnspec\[report\]"):
        report(XNOR)


def wide_table():
    """80 columns with long and hostile names."""
    random = np.random.default_rng(0)
    names = [f"<script>x()</script>{'_of_the_household' * 5}_{number}" for number in range(79)]
    rows = pd.DataFrame(random.normal(size=(400, 79)), columns=names)
    rows["</td>{{7*7}}"] = random.choice(["W" * 90, "`$^$`"], 400)
    return rows, pd.Series(1e7 + 1e6 * (3 * rows[names[0]] + random.normal(size=400)), name="<b>price")


def test_a_tables_report_opens_with_the_decision_and_ends_with_the_network(tmp_path):
    rows, price = wide_table()
    spec = nnspec.parse("test 25%; validate 3 folds; layers auto -> auto; train lbfgs average 2")
    spec.report(tmp_path / "price.html", rows.iloc[:, :3], price)
    spec.train(rows.iloc[:, :3], price > 1.4e7).report(
        tmp_path / "dear.html", rows.iloc[:, :3], price > 1.4e7
    )
    ending = ["How each column acts", "Where it is worst", "The largest mistakes"]
    ending += ["What was done to the data", "Scores", "Network"]
    openings = {
        "price": ["How far off it is", "Predicted against actual", "Calibration", "How sure it is"],
        "dear": ["Choosing the threshold", "The trade-off", "Confusion matrix", "Calibration"],
    }
    explained = {"price": "&lt;b&gt;price", "dear": "p(&lt;b&gt;price=True)"}
    for name, opening in openings.items():
        page = (tmp_path / f"{name}.html").read_bytes()
        assert headings(page)[:11] == [*opening, f"What matters for {explained[name]}", *ending]
        assert b"guessing" in page[: page.index(b"</header>")]


def test_a_report_with_no_rows_held_out_says_so():
    rows, price = wide_table()
    assert b"flatter" in report("layers auto -> 1; train lbfgs", data=(rows.iloc[:, :3], price))


def views_of(content, tmp_path):
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    page = tmp_path / "harness.html"
    page.write_text(HARNESS % json.dumps(content.decode()).replace("<", "\\u003c"))
    quiet = "gpu quic background-networking component-update sync"
    flags = ["--headless", "--no-first-run", *(f"--disable-{each}" for each in quiet.split())]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")  # it does not start as root otherwise
    command = ["chromium", *flags, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", page.as_uri()]
    shown = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True).stdout
    views = json.loads(html.unescape(re.search("<body>(.*)</body>", shown, re.S)[1]))
    assert len(views) == 2
    return views


def test_a_wide_tables_page_in_a_browser(tmp_path):
    page = report("test 25%; layers auto -> 1; train lbfgs", data=wide_table())
    for view in views_of(page, tmp_path):
        assert (view["overflow"], view["scripts"], view["requests"], view["clashes"]) == (0, 0, 0, 0)
        assert "Predicts <b>price from 80 columns" in view["text"] and "<script>x()" in view["text"]


def test_the_page_in_a_browser(tmp_path):
    for view in views_of(report(AWKWARD), tmp_path):
        assert (view["title"], view["overflow"], view["scripts"], view["requests"]) == ("<b>.nn", 0, 0, 0)
        assert len(view["images"]) == 2
        assert min(*view["images"], view["diagram"]) > 250
        for words in ("<script>x()</script>", "</td><i>", "Decision boundary", "Backward pass"):
            assert words in view["text"]


def test_control_characters_in_names_stay_out_of_the_page():
    text = AWKWARD.replace("重さ", "\x1b[31m\u202e").replace("_a&b", "a\x00b")
    page = report(text).decode()
    assert not set(page) & set("\x1b\u202e\x00")
    assert ".figures" in page and "\n" in page[page.index("<style>") + 10 : page.index("</style>")]
