"""Imported networks on the emulated GPU, against the CPU in fp32."""

import json
import os
import struct
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

PROGRAM = Path(os.environ["PLUGBENCH"])
GPU_TESTS = PROGRAM.parents[1] / "tests/gpu"
# Of the norm: some tens of roundings of each format.
TOLERANCES = {"fp32": 2e-5, "fp16": 1e-2, "bf16": 8e-2}
BATCH = 3


def write_tensors(file, tensors):
    header, data = {}, b""
    for name, values in tensors.items():
        header[name] = {
            "dtype": "I64",
            "shape": values.shape,
            "data_offsets": [len(data), len(data) + values.nbytes],
        }
        data += values.tobytes()
    text = json.dumps(header).encode()
    file.write_bytes(struct.pack("<Q", len(text)) + text + data)


def reals_in(file):
    content = file.read_bytes()
    return np.frombuffer(content[8 + struct.unpack_from("<Q", content)[0] :], np.float32)


class Onnx(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def check_agreement(self, model, dataset):
        devices = [{"device": "cpu"}, *({"device": "cuda", "precision": p} for p in TOLERANCES)]
        phases = [{"phase": "infer", "outputs": {"save": "out.safetensors"}}, {"phase": "train"}]
        experiment = {
            "model": {"type": "onnx", "path": str(GPU_TESTS / "models" / model)},
            "dataset": dataset,
            "optimizer": {"type": "sgd", "learning_rate": 0.02},
            "batch_size": BATCH,
            "threads": 1,
            "measure": {"repeats": 1, "warmup_steps": 0, "steps": 3, "evaluate": False},
            "cases": [phase | device for phase in phases for device in devices],
        }
        file, out = self.folder / "onnx.yaml", self.folder / "out"
        file.write_text(json.dumps(experiment))
        command = [PROGRAM, "run", file, "--out", out]
        done = subprocess.run(
            [*command, "--plugin-dir", GPU_TESTS / "emulated/plugins"],
            env=os.environ | {"PLUGBENCH_EMULATOR_ENGINES": "1"},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        expected = {}
        for case in json.loads((out / "results.json").read_text())["cases"]:
            config = case["config"]
            found = (
                reals_in(out / case["artifacts"]["outputs"])
                if config["phase"] == "infer"
                else np.array(case["repeats"][0]["losses"])
            )
            on_cpu = expected.setdefault(config["phase"], found)
            with self.subTest(case["id"]):
                self.assertTrue(case["verified"], case["notes"])
                error = np.linalg.norm(found - on_cpu) / np.linalg.norm(on_cpu)
                self.assertLess(error, TOLERANCES[config["precision"]])

    def test_an_imported_cnn_infers_and_trains_as_on_the_cpu(self):
        self.check_agreement("cnn.onnx", "synthetic")

    def test_an_imported_transformer_infers_and_trains_as_on_the_cpu_with_padding(self):
        random = np.random.default_rng(0)
        file = self.folder / "text.safetensors"
        tensors = {
            "input_ids": random.integers(0, 37, (BATCH, 9)),
            "attention_mask": (np.arange(9) < np.array([[9], [4], [1]])).astype(np.int64),
            "target": random.integers(0, 5, BATCH),
        }
        write_tensors(file, tensors)
        self.check_agreement("transformer.onnx", {"type": "tensors", "path": str(file)})
