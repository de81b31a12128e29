"""The command itself, with Chromium in front of it."""

import http.client
import os
import shutil
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

pytest.importorskip("aiohttp")
pytestmark = pytest.mark.slow

QUIET = "gpu", "quic", "background-networking", "component-update", "sync"
HANDSHAKE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "dGhlIHNhbXBsZSBub25jZQ==",
}


@pytest.fixture(scope="module")
def home(tmp_path_factory, specs):
    folder = tmp_path_factory.mktemp("play")
    for name in ("xnor.nn", "mazur.nn"):
        shutil.copy(specs / name, folder)
    (folder / "json.py").write_text("raise SystemExit('a file in the folder was imported')")
    return folder


@pytest.fixture(scope="module")
def address(home):
    command = [sys.executable, "-P", "-m", "nnspec", "play", "xnor.nn", "--no-browser"]
    with subprocess.Popen(command, cwd=home, stdout=subprocess.PIPE, text=True) as server:
        yield server.stdout.readline().strip()
        server.terminate()
    assert server.returncode == 0


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (path := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=path, args=[f"--disable-{each}" for each in QUIET])


@pytest.fixture
def page(browser, address):
    page, faults, fetched = browser.new_page(), [], []
    page.set_default_timeout(120_000)
    page.on("pageerror", lambda fault: faults.append(fault))
    page.on("request", lambda request: fetched.append(urlsplit(request.url).netloc))
    page.on("dialog", lambda dialog: dialog.accept())
    page.goto(address)
    shows(page, "#findings", "h = x1 XNOR x2")
    yield page
    page.close()
    assert not faults and set(fetched) == {urlsplit(address).netloc}


def shows(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def holds(page, text):
    page.wait_for_function("text => document.getElementById('text').value.includes(text)", arg=text)


def test_the_token_the_host_and_the_origin_are_checked(address):
    parts = urlsplit(address)

    def status(path, **headers):
        connection = http.client.HTTPConnection(parts.netloc, timeout=30)
        connection.request("GET", path, headers=headers)
        with connection.getresponse() as response:
            connection.close()
            return response.status

    assert parts.hostname == "127.0.0.1"
    own, socket = f"/?{parts.query}", f"/socket?{parts.query}"
    assert [status(own), status(socket, **HANDSHAKE, Origin=f"http://{parts.netloc}")] == [200, 101]
    refused = [status(path) for path in ("/", "/play.js", "/?token=wrong", "/?token=%C3%A9")]
    refused += [status(own, Host=f"example.test:{parts.port}"), status("/socket", **HANDSHAKE)]
    refused += [status(socket, **HANDSHAKE, Origin=origin) for origin in ("http://example.test", "null")]
    assert refused == [403] * 8
    assert status(f"/xnor.nn?{parts.query}") == 404


def test_editing_dragging_and_saving(page, home):
    page.fill("#text", "layers 2 -> 1\nwieghts AND")
    shows(page, "#errors", "Line 2")
    assert page.inner_text("#backdrop .wrong .fault") == "wieghts"
    page.click("#errors button")
    shows(page, "#findings", "h = x1 AND x2")

    box = page.locator("#edges text", has_text="−30").bounding_box()
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(x, y)
    page.mouse.down()
    page.mouse.move(x, y - 75, steps=5)
    page.mouse.up()
    shows(page, "#findings", "h = x1 OR x2")
    assert " 20 20]" in page.input_value("#text")

    page.fill("#name", "mine")
    page.keyboard.press("Control+s")
    shows(page, "#status", "Saved mine.nn")
    assert (home / "mine.nn").read_text() == page.input_value("#text")
    page.click("#undo")
    holds(page, "weights AND")


def test_by_keyboard_alone(page):
    page.focus("#edges")
    for key in ("ArrowRight", "ArrowRight", "ArrowUp", "ArrowUp"):
        page.keyboard.press(key)
    holds(page, "[-30  22  20")
    page.select_option("#open", "mazur.nn")
    holds(page, "0.05 0.10")
    page.focus("#edges")
    page.keyboard.press("w")
    shows(page, "#working", "0.3775")
    for _ in range(3):
        page.keyboard.press("]")
    shows(page, "#units .delta", "0.138")
    page.keyboard.press("s")
    shows(page, "#scores", "0.2910")
    page.keyboard.press("r")
    shows(page, "#scores", "0.2984")
    assert page.inner_text("#epoch") == "0"


def test_training_paints_the_surface_until_it_is_paused(page):
    def surface():
        return page.evaluate("document.getElementById('surface').toDataURL()")

    page.select_option("#data", "blobs")
    shows(page, "#scores", "Test")
    before = surface()
    page.click("#run")
    shows(page, "#scores .held", "100.0%")
    page.click("#run")
    page.click("[aria-label='Add a unit to layer 2']")
    holds(page, "-> 3 sigmoid")
    assert (
        surface() != before
        and page.inner_text("#epoch") == "0"
        and page.locator("#units canvas").count() == 6
    )


def test_users_text_stays_text(page):
    name = "<img src=x>"
    page.fill(
        "#text",
        f'inputs "{name}", b; outputs "{name}y"\ndata {{ 0 1 -> "{name}"; 1 0 -> "b" }}; layers 2 -> 1',
    )
    shows(page, "#legend", name)
    page.click("#walk-toggle")
    shows(page, "#stage", "Forward")
    assert page.locator("img").count() == 0


def test_a_spec_that_never_ends_can_be_stopped(page, home):
    os.mkfifo(home / "endless.csv")
    page.fill("#text", 'data "endless.csv"; train')
    page.click("#stop")
    shows(page, "#errors", "Stopped")
    page.fill("#text", "layers 2 -> 1; weights NOR")
    shows(page, "#findings", "h = x1 NOR x2")
    assert page.inner_text("#errors") == ""
