from example import ExampleTest
from small_network import CLASSES, SmallNetwork

RATE, EPSILON = 0.2, 0.01


def descend(_name, _step, weights, gradient):
    return [w - RATE * g for w, g in zip(weights, gradient, strict=True)]


class RmsNorm(ExampleTest):
    def compare_with_differences(self, device):
        network = SmallNetwork(hidden=7, rms_epsilon=EPSILON, rows=11)
        model = {"type": "normed_mlp", "hidden": [7], "epsilon": EPSILON, "classes": CLASSES}
        optimizer = {"type": "sgd", "learning_rate": RATE}
        data = network.save(self.folder)
        (case,) = self.train(3, device=device, model=model, optimizer=optimizer, **data)
        network.assert_matches(self, case, network.train(3, descend))

    def test_the_custom_layer_builds_and_follows_finite_differences(self):
        self.build_and_check("rms_norm")
        (case,) = self.run_own_experiment("rms_norm", "measure.steps=3", "measure.warmup_steps=0")
        self.assertTrue(case["verified"])
        self.compare_with_differences("cpu")

    def test_the_custom_layer_does_the_same_on_an_emulated_gpu(self):
        self.use_emulated_gpu()
        self.compare_with_differences("cuda")
        # Rows that are longer than a block, in each type, against the layer's own doubles.
        cases = self.train(
            2,
            device="cuda",
            model={"type": "normed_mlp", "hidden": [300]},
            dataset={"type": "synthetic", "shape": [4], "classes": CLASSES},
            batch_size=3,
            weights={},
            sweep={"precision": ["fp32", "bf16", "fp16"]},
        )
        self.assertEqual([case["verified"] for case in cases], [True] * 3)
