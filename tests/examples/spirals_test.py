import math

from example import ExampleTest
from small_network import CLASSES, SmallNetwork

MASK = 2**64 - 1


def splitmix(state, count):
    """The output of SplitMix64 after `count` steps from `state`."""
    z = (state + count * 0x9E3779B97F4A7C15) & MASK
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 & MASK
    z = (z ^ z >> 27) * 0x94D049BB133111EB & MASK
    return z ^ z >> 31


def point(seed, sample, turns, noise):
    key = splitmix(seed, 1)
    for number in (0, sample):  # the training split, then the sample
        key = splitmix(splitmix(key, number) ^ MASK, 1)
    along, across = ((splitmix(key, index) >> 40) / 2**24 for index in (0, 1))
    radius = 0.1 + 0.9 * along
    angle = math.tau * ((sample % CLASSES + noise * (2 * across - 1)) / CLASSES + turns * radius)
    return [radius * math.cos(angle), radius * math.sin(angle)]


class Spirals(ExampleTest):
    def test_the_dataset_in_c_builds_and_gives_its_points_in_every_way_of_loading(self):
        self.build_and_check("spirals")
        (case,) = self.run_own_experiment("spirals")
        self.assertGreater(case["metrics"]["accuracy"], 0.95)

        network = SmallNetwork(hidden=6)
        network.save(self.folder)
        losses = []
        for first in (0, 4, 8):
            network.points = [point(7, first + row, 1.5, 0.3) for row in range(4)]
            network.labels = [(first + row) % CLASSES for row in range(4)]
            losses.append(network.loss())
        for case in self.train(
            3,
            model={"type": "fcn", "hidden": [6], "activation": "tanh"},
            dataset={"type": "spirals", "turns": 1.5, "noise": 0.3},
            optimizer={"type": "sgd", "learning_rate": 0},
            batch_size=4,
            seed=7,
            sweep={"pipeline.mode": ["direct", "prefetch"]},
        ):
            self.assert_close(case["repeats"][0]["losses"], losses, 1e-5)
