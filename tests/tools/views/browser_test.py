"""Reports of real runs, as a browser shows them. PLUGBENCH is the program."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from browser import CHROMIUM, new_tab

ROOT = Path(__file__).resolve().parents[3]
SWEEP = """
name: "sweep <img src=absent.png> & </title><script>console.log(1)</script>"
model: fcn
dataset: {type: synthetic, shape: [6], classes: 3}
device: reference
threads: 1
measure: {repeats: 1, warmup_steps: 1, steps: 6}
sweep:
  model.hidden: [[4], [8], [16], [32], [8, 8]]
  model.activation: [relu, tanh]
  phase: [train, infer]
  batch_size: [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]
"""
OPEN_FOLDS = "document.querySelectorAll('details').forEach(fold => fold.open = true)"
ROWS_SHOWN = "[...document.querySelectorAll('tbody tr')].filter(row => row.offsetHeight).length"
MARKUP = "<b>bold</b> & <img src=absent.png>"
INTERVALS = """[...document.querySelectorAll('#changes .interval')].map(row => {
  const box = tag => row.querySelector(tag).getBoundingClientRect();
  return {zero: box('b').left, threshold: box('s').left, low: box('i').left, high: box('i').right};
})"""
FIRST_CHART = """{
  const chart = document.querySelector('#charts figure');
  const middle = mark => mark.getBoundingClientRect().y + mark.getBoundingClientRect().height / 2;
  [[...chart.querySelectorAll('circle')].map(middle), middle(chart.querySelector('path.dashes'))]
}"""


def text_of(selector: str) -> str:
    return f"document.querySelector('{selector}').textContent"


class BrowserTest(unittest.TestCase):
    def setUp(self) -> None:
        if CHROMIUM is None:
            print("SKIPPED: there is no chromium on the path")
            self.skipTest("no chromium")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.tab = self.enterContext(new_tab())

    def open_report_of(self, experiment: Path, *options: str) -> Path:
        out = self.folder / "run"
        command = [os.environ["PLUGBENCH"], "run", str(experiment), "--out", str(out), *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        page = (out / "report.html").rename(self.folder / "moved.html")
        self.tab.show_as(1280)
        self.tab.open(page)
        return page

    def check_whole(self, page: Path) -> None:
        self.tab.evaluate(OPEN_FOLDS)
        backgrounds = set()
        for width, scheme in ((1280, "light"), (390, "dark")):
            self.tab.show_as(width, scheme)
            self.assertEqual(self.tab.evaluate("document.documentElement.scrollWidth"), width)
            backgrounds.add(self.tab.evaluate("getComputedStyle(document.body).backgroundColor"))
        self.assertEqual(len(backgrounds), 2)
        dead_links = "[...document.links].filter(a => !document.querySelector(a.hash)).length"
        self.assertEqual(self.tab.evaluate(dead_links), 0)
        self.assertEqual(self.tab.console(), [])
        self.assertEqual(self.tab.requests(), [page.resolve().as_uri()])

    def test_the_report_of_the_quick_start_renders_offline(self) -> None:
        page = self.open_report_of(ROOT / "configs/quickstart.yaml", "--set", "measure.repeats=1")
        sections = self.tab.evaluate("[...document.querySelectorAll('section')].map(s => s.id)")
        wanted = {"rates", "sweeps", "steps", "learning", "layers", "roofline", "environment"}
        self.assertLessEqual(wanted, set(sections))
        decoded = self.tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)")
        self.assertEqual(decoded, [True, True])
        self.check_whole(page)

    def test_the_report_of_200_cases_renders_offline_and_stays_short(self) -> None:
        experiment = self.folder / "sweep.yaml"
        experiment.write_text(SWEEP)
        page = self.open_report_of(experiment)
        name = json.loads((self.folder / "run/results.json").read_text())["name"]
        self.assertEqual(self.tab.evaluate("document.querySelector('h1').textContent"), name)
        self.assertLess(page.stat().st_size, 2 << 20)
        self.assertLess(self.tab.evaluate("document.body.scrollHeight"), 8000)
        self.assertEqual(self.tab.evaluate(ROWS_SHOWN), 12)
        self.check_whole(page)
        self.assertEqual(self.tab.evaluate(ROWS_SHOWN), 200)

    def write_run(self, night: int, seconds: float, accuracy: float) -> str:
        """An edited copy of a real run, whose first case takes this long in its first layer."""
        results = json.loads((ROOT / "tests/tools/compare/format_1.json").read_text())
        results["started"] = f"2026-03-{night + 1:02}T02:00:00Z"
        results["environment"]["system"] = f"<img src=absent.png> {seconds}"
        results["cases"][0]["id"] = MARKUP
        for case, usual in zip(results["cases"], (seconds, 1), strict=True):
            for index, repeat in enumerate(case["repeats"]):
                repeat["seconds"] = usual * (1 + 0.002 * ((index + night) % 4))
                repeat["layer_seconds"][0] = repeat["seconds"] / repeat["steps"]
                repeat["metrics"]["accuracy"] = accuracy
        file = self.folder / f"night{night}.json"
        file.write_text(json.dumps(results))
        return str(file)

    def open_page_of(self, exit_code: int, *arguments: str) -> Path:
        page = self.folder / "page.html"
        command = [os.environ["PLUGBENCH"], *arguments, "--html", str(page)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        self.assertEqual(done.returncode, exit_code, done.stdout + done.stderr)
        self.tab.show_as(1280)
        self.tab.open(page)
        return page

    def test_a_comparison_draws_each_interval_on_its_side_of_the_threshold(self) -> None:
        runs = self.write_run(0, 1, 0.9), self.write_run(1, 1.2, 0.9)
        page = self.open_page_of(1, "compare", *runs)
        slower, passing = self.tab.evaluate(INTERVALS)
        self.assertTrue(slower["zero"] < slower["threshold"] < slower["low"] < slower["high"])
        self.assertTrue(passing["low"] < passing["zero"] < passing["high"] < passing["threshold"])
        self.assertEqual(self.tab.evaluate(text_of("#layers figcaption b")), MARKUP)
        self.assertEqual(self.tab.evaluate(text_of("#layers .layers span")), "fc1 forward")
        self.assertIn("accuracy", self.tab.evaluate(text_of("#quality")))
        self.check_whole(page)

    def test_a_trend_draws_each_case_over_time(self) -> None:
        runs = [self.write_run(night, 1 if night < 8 else 1.1, 0.9) for night in range(14)]
        page = self.open_page_of(1, "trend", *runs)
        self.assertEqual(self.tab.evaluate(text_of("#charts figcaption b")), MARKUP)
        heights, limit = self.tab.evaluate(FIRST_CHART)
        self.assertEqual([height > limit for height in heights], [False] * 8 + [True] * 6)
        self.assertIn("night8.json", self.tab.evaluate(text_of("#findings b")))
        self.check_whole(page)

    def test_the_page_of_health_renders_offline(self) -> None:
        command = [os.environ["PLUGBENCH"], "health", "--device", "cpu", "--seconds", "1"]
        subprocess.run([*command, "--out", self.folder / "out"], capture_output=True, check=False)
        self.tab.open(self.folder / "out/health.html")
        self.assertIn("matmul fp32", self.tab.evaluate(text_of("#checks")))
        self.check_whole(self.folder / "out/health.html")

    def test_a_request_and_an_error_would_be_seen(self) -> None:
        page = self.folder / "careless.html"
        page.write_text('<img src="absent.png"><svg><path d="M0 nan"/></svg>')
        self.tab.open(page)
        self.assertIn((self.folder / "absent.png").resolve().as_uri(), self.tab.requests())
        self.assertIn("attribute d", str(self.tab.console()))
