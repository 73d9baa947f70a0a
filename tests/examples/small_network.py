"""An oracle that shares nothing with the program: a classifier with one hidden layer, in Python's
doubles, whose gradients are central differences."""

import math
import random

import tensor_file

CLASSES = 3


def dense(weights, name, x):
    rows = weights[f"{name}.weight"]
    return [
        bias + sum(w * v for w, v in zip(rows[k * len(x) : (k + 1) * len(x)], x, strict=True))
        for k, bias in enumerate(weights[f"{name}.bias"])
    ]


class SmallNetwork:
    def __init__(self, hidden, rms_epsilon=None, rows=5):
        draw = random.Random(0)
        self.rms_epsilon = rms_epsilon
        self.shapes = {
            "fc1.weight": [hidden, 2],
            "fc1.bias": [hidden],
            "fc2.weight": [CLASSES, hidden],
            "fc2.bias": [CLASSES],
        }
        if rms_epsilon is not None:
            self.shapes["norm1.weight"] = [hidden]
        self.weights = {
            name: [draw.uniform(-1, 1) for _ in range(math.prod(shape))]
            for name, shape in self.shapes.items()
        }
        self.points = [[draw.uniform(-1, 1), draw.uniform(-1, 1)] for _ in range(rows)]
        self.labels = [draw.randrange(CLASSES) for _ in range(rows)]

    def save(self, folder):
        """Returns the experiment's keys for these samples."""
        start = {name: (shape, self.weights[name]) for name, shape in self.shapes.items()}
        tensor_file.save(folder / "start.safetensors", start)
        rows, flat = len(self.labels), [value for point in self.points for value in point]
        data = {"input": ([rows, 2], flat), "target": ([rows], self.labels)}
        tensor_file.save(folder / "data.safetensors", data)
        return {"dataset": {"type": "tensors", "path": "data.safetensors"}, "batch_size": rows}

    def loss(self):
        total = 0
        for point, label in zip(self.points, self.labels, strict=True):
            x = dense(self.weights, "fc1", point)
            if self.rms_epsilon is not None:
                root = math.sqrt(sum(v * v for v in x) / len(x) + self.rms_epsilon)
                x = [v / root * g for v, g in zip(x, self.weights["norm1.weight"], strict=True)]
            logits = dense(self.weights, "fc2", [math.tanh(v) for v in x])
            total += math.log(sum(map(math.exp, logits))) - logits[label]
        return total / len(self.labels)

    def slope(self, values, index, nudge=1e-6):
        kept = values[index]
        values[index] = kept + nudge
        above = self.loss()
        values[index] = kept - nudge
        below = self.loss()
        values[index] = kept
        return (above - below) / (2 * nudge)

    def train(self, steps, update):
        """update(name, step, weights, gradient) gives the new weights. Returns the losses."""
        losses = []
        for step in range(1, steps + 1):
            losses.append(self.loss())
            self.weights = {
                name: update(
                    name, step, values, [self.slope(values, i) for i in range(len(values))]
                )
                for name, values in self.weights.items()
            }
        return losses

    def assert_matches(self, test, case, losses):
        test.assert_close(case["repeats"][0]["losses"], losses, 1e-5, "losses")
        saved = tensor_file.load(case["artifacts"]["weights"])
        test.assertEqual(saved.keys(), self.weights.keys())
        for name, values in self.weights.items():
            test.assert_close(saved[name][1], values, 1e-5, name)
