import html
import json
import os
import re
import shutil
import subprocess

import pytest

from brickutils.debug import report

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-component-update --disable-sync --window-size=1200,800 --dump-dom"""
DRIVER = """<script>{
const seen = {};
const all = (selector) => [...document.querySelectorAll(selector)];
const paths = (selector) => all(selector).map((node) => node.dataset.path);
const texts = (selector) => all(selector).map((node) => node.textContent);
const box = (path) => all(".box").find((node) => node.dataset.path === path);
const click = (node) => node.dispatchEvent(new MouseEvent("click", {bubbles: true}));
const type = (text) => {
  all("#search")[0].value = text;
  all("#search")[0].dispatchEvent(new Event("input"));
};
const inSight = (node) => node.getBoundingClientRect().top > 0
  && node.getBoundingClientRect().bottom < innerHeight;
const cells = () => all("#runs tr").map((row) => [...row.cells].map((x) => x.textContent.trim()));
try { STEPS } catch (error) { seen.error = error.stack; }
document.body.textContent = JSON.stringify(seen);
}</script>"""


@pytest.fixture
def data_of(tmp_path):
    """Return the data in the report of something, with that of its first run at the top."""

    def read(obj, **options):
        page = report(obj, tmp_path / "report.html", **options).read_text("utf-8")
        data = json.loads(re.search('application/json">(.*?)</script>', page)[1])
        return {**data["runs"][0], **data}

    return read


@pytest.fixture
def browse(tmp_path):
    """Open a report, run some JavaScript in it, and return what that put in ``seen``."""
    if CHROMIUM is None:
        pytest.skip("Chromium is not installed.")

    def run(obj, steps, **options):
        page = report(obj, tmp_path / "report.html", **options)
        page.write_text(page.read_text("utf-8") + DRIVER.replace("STEPS", steps), "utf-8")
        command = [CHROMIUM, *FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}"]
        command += ["--no-sandbox"] if os.geteuid() == 0 else []
        result = subprocess.run([*command, page.as_uri()], capture_output=True, timeout=120)
        body = re.search("<body[^>]*>(.*)</body>", result.stdout.decode(), re.DOTALL)[1]
        seen = json.loads(html.unescape(body))
        assert "error" not in seen, seen["error"]
        return seen

    return run
