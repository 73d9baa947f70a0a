"""Builds an example from an install of the SDK, as its reader would, and runs the program on it."""

import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

PROGRAM = Path(os.environ["PLUGBENCH"])
BUILD = PROGRAM.parent.parent
# The CUDA back end on an emulated GPU, and the examples' kernels as built for that.
EMULATED = [BUILD / "tests/gpu/emulated/plugins", BUILD / "tests/examples/emulated"]


def is_bundled(plugin):
    return (BUILD / f"lib/plugbench/{plugin}.so").exists()


class ExampleTest(unittest.TestCase):
    def setUp(self):
        self.require(is_bundled("cpu"), "the cpu back end was not built")
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.examples = self.folder / "prefix/share/plugbench/sdk/examples"
        self.plugin_folders = []
        self.runs = 0

    def require(self, holds, reason):
        if not holds:
            print(f"SKIPPED: {reason}")
            self.skipTest(reason)

    def call(self, *words, exit_code=0, **environment):
        done = subprocess.run(
            words, cwd=self.folder, env=os.environ | environment, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, exit_code, f"{words}\n{done.stdout}{done.stderr}")

    def plugbench(self, *words, exit_code=0):
        homes = {f"XDG_{kind}_HOME": str(self.folder / kind) for kind in ("CACHE", "DATA")}
        self.call(PROGRAM, *words, exit_code=exit_code, PLUGBENCH_PLUGIN_PATH="", **homes)

    def build(self, name):
        """Returns the plugin's file."""
        prefix, built = self.folder / "prefix", self.folder / name
        self.call("cmake", "--install", BUILD, "--prefix", prefix, "--component", "sdk")
        # One generation's PTX shows that the kernels compile, in a fraction of the time of all.
        cuda = "CMAKE_CUDA_ARCHITECTURES=80-virtual" if is_bundled("cuda") else "PLUGBENCH_CUDA=OFF"
        source = self.examples / name
        self.call("cmake", "-S", source, "-B", built, f"-DCMAKE_PREFIX_PATH={prefix}", f"-D{cuda}")
        self.call("cmake", "--build", built)
        self.plugin_folders.append(built)
        (plugin,) = built.glob("*.so")
        return plugin

    def build_and_check(self, name):
        self.plugbench("plugin", "check", self.build(name))

    def use_emulated_gpu(self):
        self.require(EMULATED[1].exists(), "the emulator needs CUDA's headers")
        self.plugin_folders += EMULATED

    def run_file(self, file, *settings, exit_code=0):
        """Returns the cases, with the paths of their artifacts made whole."""
        self.runs += 1
        out = self.folder / f"run-{self.runs}"
        words = [f"--plugin-dir={folder}" for folder in self.plugin_folders]
        words += [f"--set={setting}" for setting in settings]
        self.plugbench("run", file, "--out", out, *words, exit_code=exit_code)
        cases = json.loads((out / "results.json").read_text())["cases"]
        for case in cases:
            case["artifacts"] = {name: out / path for name, path in case["artifacts"].items()}
        return cases

    def run_own_experiment(self, name, *settings):
        file = self.examples / name / "experiment.yaml"
        return self.run_file(file, "device=cpu", "measure.repeats=1", *settings)

    def train(self, steps, exit_code=0, **keys):
        """Takes exactly `steps` updates, on the samples in their order, and saves the weights."""
        experiment = {
            "device": "cpu",
            "threads": 1,
            "pipeline": {"shuffle": False},
            "measure": {"repeats": 1, "warmup_steps": 0, "steps": steps},
            "weights": {"load": "start.safetensors", "save": "end.safetensors"},
        }
        (self.folder / "experiment.yaml").write_text(json.dumps(experiment | keys))
        return self.run_file("experiment.yaml", exit_code=exit_code)

    def assert_close(self, found, expected, tolerance, what="values"):
        for place, (one, other) in enumerate(zip(found, expected, strict=True)):
            self.assertAlmostEqual(one, other, delta=tolerance, msg=f"{what}[{place}]")
