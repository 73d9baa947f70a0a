"""A temporary home, in which a stranger installs plugbench and builds plugins."""

import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
PROGRAM = Path(os.environ["PLUGBENCH"])
BUILD = PROGRAM.parents[1]
SYSTEM_PATH = "/usr/bin:/bin"


class ProjectTest(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory(prefix="install test "))
        self.home = Path(folder).resolve()
        self.environment = {"HOME": str(self.home), "PATH": SYSTEM_PATH}
        self.environment["OMP_WAIT_POLICY"] = "passive"
        self.program = PROGRAM

    def skip(self, reason):
        print(f"SKIPPED: {reason}")
        self.skipTest(reason)

    def need(self, *tools):
        """Takes the system's own tools where it has them, and else those of the toolchain."""
        for tool in tools:
            if not shutil.which(tool, path=self.environment["PATH"]):
                found = shutil.which(tool) or self.skip(f"{tool} is not installed")
                self.environment["PATH"] += os.pathsep + str(Path(found).parent)

    def call(self, *words, status=0, umask=0o022, environment=None):
        """Returns both streams as one line, since messages are wrapped."""
        done = subprocess.run(
            words,
            cwd=self.home,
            env=environment or self.environment,
            umask=umask,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=500,
        )
        self.assertEqual(done.returncode, status, done.stdout)
        return " ".join(done.stdout.split())

    def plugbench(self, *words, **options):
        return self.call(self.program, *words, **options)

    def install(self, name, *options):
        prefix = self.home / name
        words = ["cmake", "--install", BUILD, "--prefix", prefix, *options]
        self.call(*words, umask=0, environment=os.environ)
        self.program = prefix / "bin/plugbench"
        return prefix

    def configure(self, name, *options, **settings):
        self.need("cmake", "make", "c++")
        return self.call("cmake", "-S", name, "-B", f"{name}/build", *options, **settings)

    def build(self, name, **settings):
        self.call("cmake", "--build", f"{name}/build", **settings)
        return self.home / name / "build" / f"{name}.so"

    def cases(self, *words):
        """Runs an experiment, and returns its cases by id."""
        out = Path(tempfile.mkdtemp(dir=self.home))
        self.plugbench("run", *words, "--out", out)
        return {
            case["id"]: case for case in json.loads((out / "results.json").read_text())["cases"]
        }
