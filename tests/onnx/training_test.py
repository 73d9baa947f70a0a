"""`phase: train` on a classifier, against gradient descent worked out with NumPy."""

from onnx_case import OnnxCase, helper, model_of, np
from transformer_case import PLUGINS

node = helper.make_node
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(4, 3)).astype(np.float32)
LABELS = np.array([2, 0, 1, 2])
START = {
    "layer/w": RANDOM.normal(size=(3, 3)).astype(np.float32),
    "b": RANDOM.normal(size=3).astype(np.float32),
}
RATE, STEPS = 0.5, 3


def classifier(*ending):
    """One weight serves both layers, and the scale is a constant."""
    nodes = [
        node("MatMul", ["x", "layer/w"], ["h"]),
        node("Mul", ["h", "half"], ["g"]),
        node("Gemm", ["g", "layer/w", "b"], ["logits" if ending else "y"], transB=1),
        *ending,
    ]
    return model_of(nodes, {"x": X}, ["y"], constants=START | {"half": np.float32(0.5)})


def descended():
    w, b = (START[name].astype(np.float64) for name in ("layer/w", "b"))
    for _ in range(STEPS):
        hidden = X @ w / 2
        odds = np.exp(hidden @ w.T + b)
        error = (odds / odds.sum(1, keepdims=True) - np.eye(3)[LABELS]) / len(X)
        w, b = w - RATE * (error.T @ hidden + X.T @ error @ w / 2), b - RATE * error.sum(0)
    return {"layer/w": w, "b": b}


class Training(OnnxCase):
    def case(self, model, **keys):
        path = str(self.file_of(model))
        return {"model": {"type": "onnx", "path": path}, "phase": "train", "batch_size": 4} | keys

    def test_the_initializers_descend_the_cross_entropy_of_the_logits(self):
        keys = {
            "dataset": self.dataset(x=([4, 3], X.ravel().tolist()), target=([4], LABELS.tolist())),
            "optimizer": {"type": "sgd", "learning_rate": RATE, "momentum": 0},
            "weights": {"save": "weights.safetensors"},
        }
        endings = [
            [],
            [node("Softmax", ["logits"], ["p"]), node("Identity", ["p"], ["y"])],
            [node("LogSoftmax", ["logits"], ["y"], axis=1)],
        ]
        for result in self.run_well([self.case(classifier(*each), **keys) for each in endings]):
            saved = self.saved(result, "weights")
            self.assertEqual(saved.keys(), START.keys())
            for name, wanted in descended().items():
                np.testing.assert_allclose(saved[name][1], wanted.ravel(), atol=1e-5)

    def test_a_label_for_each_token_or_pixel_is_made_up_when_there_is_no_dataset(self):
        def declared(operator, x, w, shape):
            x, w = np.ones(x, np.float32), RANDOM.normal(size=w).astype(np.float32)
            model = model_of([node(operator, "xw", "y")], {"x": x}, [], constants={"w": w})
            model.graph.output.append(helper.make_tensor_value_info("y", 1, shape))
            return self.case(model)

        tokens = declared("MatMul", (4, 6, 3), (3, 5), [4, "unknown", 5])
        pixels = declared("Conv", (4, 3, 6, 7), (5, 3, 1, 1), [4, 5, 6, 7])
        for result in self.run_well([tokens, pixels]):
            self.assertEqual(result["parameters"], 15)

    def test_a_model_that_is_no_classifier_is_refused(self):
        model = classifier(node("ArgMax", ["logits"], ["y"]))
        (result,) = self.run_cases([self.case(model, dataset={"type": "synthetic", "classes": 3})])
        self.assertEqual(result["status"], "unsupported")
        self.assertRegex(result["error"], "training needs a classifier.*'y'")

    def test_the_plugin_passes_its_check(self):
        model = classifier()
        model.graph.input[0].CopyFrom(helper.make_tensor_value_info("x", 1, ["batch", 3]))
        model.graph.output[0].CopyFrom(helper.make_tensor_value_info("y", 1, ["batch", 3]))
        keys = [f"model.path={self.file_of(model)}", "phase=train"]
        words = [word for key in keys for word in ("--set", key)]
        done = self.call("plugin", "check", PLUGINS / "onnx.so", *words)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(done.stdout, r"ok .*lifecycle.*repeatability")
