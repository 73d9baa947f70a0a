import math

from example import ExampleTest
from small_network import CLASSES, SmallNetwork

RATE, BETA1, BETA2, EPSILON, DECAY = 0.05, 0.8, 0.95, 1e-3, 0.1


class Paper:
    """Algorithm 2 of the paper, with no decay on vectors."""

    def __init__(self):
        self.moments = {}

    def __call__(self, name, step, weights, gradient):
        direction = []
        for i, (w, g) in enumerate(zip(weights, gradient, strict=True)):
            m, v = self.moments.get((name, i), (0, 0))
            m, v = BETA1 * m + (1 - BETA1) * g, BETA2 * v + (1 - BETA2) * g * g
            self.moments[name, i] = m, v
            adam = m / (1 - BETA1**step) / (math.sqrt(v / (1 - BETA2**step)) + EPSILON)
            direction.append(adam + (DECAY * w if name.endswith("weight") else 0))
        trust = math.hypot(*weights) / math.hypot(*direction) or 1
        return [w - RATE * trust * u for w, u in zip(weights, direction, strict=True)]


class Lamb(ExampleTest):
    def compare_with_the_paper(self, device):
        network = SmallNetwork(hidden=6)
        network.weights["fc2.bias"] = [0.0] * CLASSES  # which has no norm to scale a step by
        model = {"type": "fcn", "hidden": [6], "activation": "tanh", "classes": CLASSES}
        optimizer = {"type": "lamb", "learning_rate": RATE, "beta1": BETA1, "beta2": BETA2}
        optimizer |= {"epsilon": EPSILON, "weight_decay": DECAY}
        data = network.save(self.folder)
        (case,) = self.train(4, device=device, model=model, optimizer=optimizer, **data)
        network.assert_matches(self, case, network.train(4, Paper()))

    def test_lamb_builds_and_takes_the_steps_of_its_paper(self):
        self.build_and_check("lamb")
        self.run_own_experiment("lamb", "batch_size=8", "measure.steps=1", "measure.warmup_steps=0")
        self.compare_with_the_paper("cpu")

    def test_lamb_takes_the_same_steps_on_an_emulated_gpu(self):
        self.use_emulated_gpu()
        self.compare_with_the_paper("cuda")
