"""Runs the real program on the files of version 1, with a home of its own."""

import json
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

FROZEN = Path(__file__).resolve().parent / "version_1"
PROGRAM = Path(os.environ["PLUGBENCH"])


def stored(name):
    return json.loads((FROZEN / name).read_text())


def read_weights(file):
    data = file.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    weights = {}
    for name, tensor in json.loads(data[8:start]).items():
        if name != "__metadata__":
            begin, end = tensor["data_offsets"]
            values = [value for (value,) in struct.iter_unpack("<f", data[start:][begin:end])]
            weights[name] = {"dtype": tensor["dtype"], "shape": tensor["shape"], "values": values}
    return weights


def differences(old, new, key=""):
    """Where `new` lacks or changes something of `old`. It may have further keys."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            each
            for name, value in old.items()
            for each in differences(value, new.get(name, "absent"), f"{key}/{name}")
        ]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return differences(dict(enumerate(old)), dict(enumerate(new)), key)
    # Optimizers work in fp32, and fuse a multiplication with an addition where the CPU can.
    reals = isinstance(old, float) and isinstance(new, float | int)
    same = abs(old - new) <= 2e-5 * abs(old) + 2e-6 if reals else old == new
    return [] if same else [f"{key} was {old}, and is {new}"]


class ProgramTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def call(self, *arguments, exit_code=0):
        environment = {name: os.environ[name] for name in os.environ if "PLUGBENCH" not in name}
        for name in ["HOME", "XDG_CACHE_HOME", "XDG_DATA_HOME"]:
            environment[name] = str(self.home)
        environment |= {"FIXTURES": str(FROZEN), "CUDA_VISIBLE_DEVICES": ""}
        done = subprocess.run(
            [PROGRAM, *arguments], cwd=self.home, env=environment, capture_output=True, text=True
        )
        self.assertEqual(done.returncode, exit_code, done.stdout + done.stderr)
        return done.stdout

    def run_file(self, name, *arguments):
        self.call("run", FROZEN / name, "--out", "out", "--allow", "unsupported", *arguments)
        return json.loads((self.home / "out/results.json").read_text())

    def assert_keeps(self, old, new):
        self.assertEqual(differences(old, new), [])

    def assert_saved(self, case, name):
        saved = read_weights(self.home / "out" / case["artifacts"]["weights"])
        frozen = read_weights(FROZEN / name)
        self.assertEqual(sorted(saved), sorted(frozen))
        self.assert_keeps(frozen, saved)
