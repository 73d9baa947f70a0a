"""Files from PyTorch's exporters, and small graphs with the forms that those files hold."""

import os
import subprocess
from pathlib import Path

from onnx_case import OnnxCase, example, helper, model_of, np

SURVEY = Path(__file__).resolve().parent / "architectures/quick_survey.py"


def reals(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


class Exports(OnnxCase):
    def test_architectures_from_both_exporters_give_what_pytorch_gives(self):
        python = os.environ.get("PLUGBENCH_TORCH_PYTHON")
        self.require(python, "PLUGBENCH_TORCH_PYTHON names no Python with PyTorch")
        probe = "from importlib.util import find_spec as f; exit(not all(map(f, %r)))"
        found = subprocess.run([python, "-c", probe % ["transformers", "onnxscript"]])
        self.require(found.returncode == 0, "that Python lacks transformers or onnxscript")
        done = subprocess.run(
            [python, "-B", SURVEY, os.environ["PLUGBENCH"]],
            env=os.environ | {"XDG_CACHE_HOME": str(self.home), "XDG_DATA_HOME": str(self.home)},
            capture_output=True,
            text=True,
        )
        self.assertIn("7 passed, 0 failed", done.stdout, done.stderr)

    def test_a_weight_that_only_gives_a_shape_leaves_the_case_verified(self):
        nodes = [
            helper.make_node("MatMul", ["x", "w"], ["product"]),
            helper.make_node("Shape", ["product"], ["shape"]),
            helper.make_node("Reshape", ["x", "shape"], ["same"]),
            helper.make_node("Tanh", ["same"], ["y"]),
        ]
        feeds = {"x": reals(3, 4)}
        self.check([example("shape", model_of(nodes, feeds, ["y"], 18, {"w": reals(4, 4)}), feeds)])

    def test_synthetic_text_is_no_longer_than_the_table_of_positions(self):
        nodes = [
            helper.make_node("Gather", ["words", "ids"], ["embedded"]),
            helper.make_node("Shape", ["ids"], ["length"], start=1),
            helper.make_node("Slice", ["all_positions", "zero", "length", "one"], ["positions"]),
            helper.make_node("Gather", ["places", "positions"], ["placed"]),
            helper.make_node("Add", ["embedded", "placed"], ["y"]),
        ]
        cases = []
        for rows in 77, 200:
            constants = {"words": reals(9, 4), "places": reals(rows, 4), "zero": [0], "one": [1]}
            constants["all_positions"] = np.arange(rows)[None]
            model = model_of(nodes, {"ids": np.zeros((1, 1), np.int64)}, ["y"], 18, constants)
            model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "sequence"
            cases.append(self.case_of(model, {}))
        self.assertEqual([case["sample_tokens"] for case in self.run_well(cases)], [77, 128])
