"""resnet50, and the examples that consist of standard ops alone, as this tree builds them."""

import json
import os
from pathlib import Path
from unittest import mock

import tensor_file
from example import BUILD, EMULATED, ExampleTest

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
EXAMPLES = ("mobilenet_v2", "unet", "lstm", "dlrm")
SMALL_EXAMPLES = ("unet", "lstm", "dlrm")
TOLERANCE = 1e-4
ONE_STEP = ("measure.steps=1", "measure.warmup_steps=0")


def synthetic(shape, **options):
    return {"type": "synthetic", "shape": shape, "samples": 4, **options}


class Networks(ExampleTest):
    def setUp(self):
        super().setUp()
        self.examples = ROOT / "sdk/examples"
        self.plugin_folders.append(BUILD / "tests/examples/networks")

    def assert_verified(self, case):
        self.assertEqual((case["status"], case["verified"]), ("ok", True), case["verification"])

    def test_each_network_example_is_short_and_runs_its_own_experiment(self):
        counts = {}
        for name in EXAMPLES:
            with self.subTest(name):
                source = (self.examples / name / f"{name}.cpp").read_text()
                self.assertLess(len(source.splitlines()), 80)
                self.assertNotIn("add_layer", source)
                (case,) = self.run_own_experiment(name, "batch_size=2", "threads=1", *ONE_STEP)
                self.assert_verified(case)
                counts[name] = case["parameters"], case["forward_macs"]
        self.assertEqual(counts["mobilenet_v2"], (3_504_872, 300_774_272))  # torchvision's
        # The head's weight is the embedding's, and all steps have the same cell.
        self.assertEqual(counts["lstm"][0], 10_000 * 256 + 2 * (4 * 256) * (256 + 1))

    def compare_with_pytorch(self, name, expected, device):
        dataset = {"type": "tensors", "path": f"{name}/data.safetensors", "tokens": name == "lstm"}
        weights = {"load": f"{name}/start.safetensors", "save": "end.safetensors"}
        (case,) = self.train(3, device=device, dataset=dataset, weights=weights, **expected["keys"])
        self.assert_verified(case)
        losses = expected["losses"]
        self.assertGreater(losses[0] - losses[2], 100 * TOLERANCE, "the updates must show")
        self.assert_close(case["repeats"][0]["losses"], losses, TOLERANCE, "losses")

        theirs = tensor_file.load(self.folder / name / "end.safetensors")
        for weight, (shape, values) in tensor_file.load(case["artifacts"]["weights"]).items():
            self.assertEqual(shape, theirs[weight][0], weight)
            self.assert_close(values[:500], theirs[weight][1][:500], TOLERANCE, weight)
        # A network with a label for each position has no accuracy of a sample.
        accuracy = {key: value for key, value in case["metrics"].items() if "accuracy" in key}
        wanted = {} if expected["accuracy"] is None else {"train_accuracy": expected["accuracy"]}
        self.assertEqual(accuracy, wanted)

    def test_the_network_examples_and_resnet50_train_as_in_pytorch(self):
        python = os.environ.get("PLUGBENCH_TORCH_PYTHON")
        self.require(python, "PLUGBENCH_TORCH_PYTHON names no Python with PyTorch")
        script = HERE / "torch_networks.py"
        self.call(python, "-B", script, self.folder, PYTHONPATH=str(ROOT / "tests/peers"))
        cases = json.loads((self.folder / "cases.json").read_text())
        for name in ("resnet50", *EXAMPLES):
            with self.subTest(name=name, device="cpu"):
                self.compare_with_pytorch(name, cases[name], "cpu")
        if EMULATED[1].exists():
            self.use_emulated_gpu()
            for name in SMALL_EXAMPLES:
                with self.subTest(name=name, device="cuda"):
                    self.compare_with_pytorch(name, cases[name], "cuda")

    def test_the_network_examples_and_resnet50_are_verified_on_an_emulated_gpu(self):
        self.use_emulated_gpu()
        # The emulator is slow, so a convolution has one engine to tune, and few pixels.
        self.enterContext(mock.patch.dict(os.environ, PLUGBENCH_EMULATOR_ENGINES="1"))
        # Batch norm over two values gives huge gradients, in PyTorch too.
        deep = {
            "dataset": synthetic([3, 6, 5], classes=5),
            "optimizer": {"type": "sgd", "learning_rate": 1e-9},
        }
        cases = [
            {"model": "resnet50", **deep},
            {"model": "mobilenet_v2", **deep},
            {
                "model": {"type": "unet", "width": 3, "levels": 2},
                "dataset": synthetic([3, 7, 10], labelled_axes=2),
            },
            {
                "model": {"type": "lstm", "width": 6},
                "dataset": synthetic([3], classes=11, tokens=True, labelled_axes=1),
            },
            {
                "model": {"type": "dlrm", "tables": [9, 4], "bottom": [5], "top": [7]},
                "dataset": synthetic([3], categories=[9, 4]),
            },
        ]
        for keys in cases:
            with self.subTest(keys["model"]):
                (case,) = self.train(1, device="cuda", batch_size=2, weights={}, **keys)
                self.assert_verified(case)
