"""Saved reports in a real browser."""

import html
import json
import os
import re
import shutil
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import polars as pl
import pytest

import hornbeam as hb

# Reads each report through a frame, since a report's own policy would stop a script within it.
INSPECTOR = """<link rel="icon" href="data:,"><body>FRAMES<pre id="found"></pre><script>
onload = () => found.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(
  ({contentDocument: page}) => ({
    title: page.title,
    text: page.body.innerText,
    markup: page.querySelectorAll("b, script, [onerror]").length,
    sizes: [...page.images].map(image => Math.min(image.naturalHeight, image.height)),
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
  })))
</script>"""
NAMES = ["<b>", "$x$", "年", "</style><script>document.title='ran'</script>"]
LEVELS = ["<img src=asked onerror=\"document.title='ran'\">", "{{ 7 * 7 }}", "$\\frac$"]


@pytest.fixture
def browser():
    found = next(filter(None, map(shutil.which, ["chromium-headless-shell", "chromium"])), None)
    if found is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the path")
    return found


@pytest.fixture
def server(tmp_path):
    """Serves the folder, and lists what was asked of it."""

    class Handler(SimpleHTTPRequestHandler):
        def log_message(self, *arguments):
            self.server.asked.add(self.path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as running:
        running.asked = set()
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def reports():
    rng = np.random.default_rng(0)
    numbers, codes = rng.normal(size=(2, 400)), rng.integers(0, 3, 400)
    X = pl.DataFrame(dict(zip(NAMES, [*numbers, np.array(LEVELS)[codes]], strict=False)))
    amount, few = np.exp((numbers.sum(axis=0) + codes) / 2), {"n_estimators": 5}
    for model, y, per_row in [
        (hb.BoosterClassifier(**few), np.array(LEVELS)[1 * (amount < 2)], {}),
        (hb.BoosterRegressor(**few, intervals=True), amount, {}),
        (hb.BoosterSurvival(**few), amount, {"event": codes > 0}),
        (hb.GLM("poisson"), rng.poisson(amount), {"exposure": 1 + codes}),
    ]:
        rows = X.with_columns(pl.Series(NAMES[-1], y))
        yield model.fit(rows, NAMES[-1], **per_row).report(rows, NAMES[-1], **per_row)


# Old versions of Matplotlib measure text in one font alone.
@pytest.mark.filterwarnings("ignore:Glyph")
def test_a_report_asks_for_nothing_and_shows_text_as_text(browser, server, tmp_path):
    files = [f"{at}.html" for at in range(4)]
    for name, report in zip(files, reports(), strict=True):
        report.save(tmp_path / name)
        page = (tmp_path / name).read_text(encoding="utf-8")
        assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
        assert not re.search(r"url\(|@import", page)
        # A notebook shows the page without its policy, so it must be safe without it.
        bare, count = re.subn(r'<meta http-equiv="Content-Security-Policy".*', "", page)
        assert count == 1
        if name != files[-1]:
            (tmp_path / name).write_text(bare, encoding="utf-8")
    frames = "".join(f'<iframe width="400" src="{name}"></iframe>' for name in files)
    (tmp_path / "all.html").write_text(INSPECTOR.replace("FRAMES", frames))

    options = ["--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking"]
    options += ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    address = f"http://127.0.0.1:{server.server_port}/all.html"
    command = [browser, *options, f"--user-data-dir={tmp_path / 'profile'}", "--dump-dom", address]
    shown = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    pages = json.loads(html.unescape(re.search(r'<pre id="found">(.*?)</pre>', shown, re.S)[1]))

    assert server.asked == {f"/{name}" for name in ["all.html", *files]}
    assert len(pages) == 4
    for page in pages:
        assert page["title"].startswith("Report of")
        assert not page["markup"]
        assert not page["overflows"]
        assert all(text in page["text"] for text in NAMES + LEVELS)
        assert len(page["sizes"]) >= 5
        assert min(page["sizes"]) > 50
