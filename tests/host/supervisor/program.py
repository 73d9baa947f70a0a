"""Runs plugbench in a folder of its own, and follows its workers from outside."""

import json
import os
import shutil
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

PLUGBENCH = Path(os.environ["PLUGBENCH"])
TEST_PLUGINS = PLUGBENCH.parent.parent / "tests/plugins"
TINY = """
model: {type: fcn, hidden: [8]}
dataset: {type: synthetic, shape: [6], classes: 3}
device: reference
batch_size: 4
threads: 1
measure: {repeats: 1, warmup_steps: 1, steps: 3}
"""
# A worker hangs if the diary has a line already, and then adds its own.
HANGING = """
model: {type: faulty, fault: hang, spare: 1, diary: diary}
device: reference
threads: 1
measure: {repeats: 1, warmup_steps: 0, steps: 3}
"""


def is_stopped(process: int) -> bool:
    return ") T " in Path(f"/proc/{process}/stat").read_text()


class ProgramTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.out = self.home / "out"
        self.variables = {name: str(self.home) for name in ("XDG_CACHE_HOME", "XDG_DATA_HOME")}
        # The probes of the bundled plugins, where ./dev test has made them.
        if (probes := PLUGBENCH.parents[1] / "tests/cache").exists():
            shutil.copytree(probes, self.home, dirs_exist_ok=True)
        self.prefix: list[str] = []  # a command that starts plugbench
        self.command = "run"

    def start(self, experiment: str, *arguments: str, plugin: str = "") -> subprocess.Popen[bytes]:
        (self.home / "experiment.yaml").write_text(experiment)
        command: list[str | Path] = [*self.prefix, PLUGBENCH, self.command, "experiment.yaml"]
        command += ["--out", self.out, *arguments]
        command += ["--plugin-dir", TEST_PLUGINS / plugin] if plugin else []
        with (self.home / "output").open("w") as output:
            host = subprocess.Popen(
                command,
                cwd=self.home,
                env=os.environ | self.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        self.addCleanup(host.wait)
        self.addCleanup(host.kill)
        return host

    def start_hanging(self, *arguments: str) -> tuple[subprocess.Popen[bytes], int]:
        """Gives the run and its worker, which hangs. The next worker will not."""
        (self.home / "diary").write_text("0 0\n")
        host = self.start(HANGING, *arguments, plugin="faulty")
        worker = self.workers(2)[1]
        (self.home / "diary").write_text("")
        return host, worker

    def finish(self, host: subprocess.Popen[bytes], exit_code: int) -> None:
        self.assertEqual(host.wait(300), exit_code, self.output())

    def wait_until(self, condition: Callable[[], object]) -> None:
        deadline = time.monotonic() + 120
        while not condition():
            self.assertLess(time.monotonic(), deadline, self.output())
            time.sleep(0.01)

    def workers(self, count: int) -> list[int]:
        """The process ids in the diary, once there are that many."""
        diary = self.home / "diary"
        self.wait_until(lambda: diary.exists() and diary.read_text().count("\n") >= count)
        return [int(line.split()[0]) for line in diary.read_text().splitlines()]

    def output(self) -> str:
        return " ".join((self.home / "output").read_text().split())

    def cases(self) -> list[dict[str, Any]]:
        cases: list[dict[str, Any]] = json.loads((self.out / "results.json").read_text())["cases"]
        return cases

    def statuses(self) -> list[str]:
        return [case["status"] for case in self.cases()]

    def skip(self, reason: str) -> NoReturn:
        print(f"SKIPPED: {reason}")
        self.skipTest(reason)
