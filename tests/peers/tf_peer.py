#!/usr/bin/env python3
"""Times the reference workloads in TensorFlow on the CPU, in fp32.

    tf_peer.py fcn5 --batch 1024 --modes graph,xla

Prints one JSON line per mode. The step is the same as in torch_peer.py.
"""

import argparse
import json
import math
import os
import resource
import time
from collections.abc import Callable
from typing import Any

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import tensorflow as tf

keras = tf.keras
Dense = keras.layers.Dense
Step = Callable[[], tf.Tensor]


def vgg16() -> list[tf.keras.layers.Layer]:
    layers = []
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        layers += [
            keras.layers.Conv2D(
                width, 3, padding="same", activation="relu", kernel_initializer="he_normal"
            )
            for _ in range(depth)
        ]
        layers.append(keras.layers.MaxPool2D())
    return [*layers, keras.layers.Flatten(), Dense(4096, "relu"), Dense(4096, "relu"), Dense(1000)]


def c3d() -> list[tf.keras.layers.Layer]:
    layers = []
    for stage, (width, depth) in enumerate(((64, 1), (128, 1), (256, 2), (512, 2), (512, 2))):
        layers += [
            keras.layers.Conv3D(width, 3, padding="same", activation="elu") for _ in range(depth)
        ]
        layers.append(keras.layers.MaxPool3D((1, 2, 2) if stage == 0 else 2, padding="same"))
    layers += [keras.layers.Flatten(), Dense(4096, "elu"), keras.layers.Dropout(0.5)]
    return [*layers, Dense(4096, "elu"), keras.layers.Dropout(0.5), Dense(101)]


def one_blob(xy: tf.Tensor, bins: int = 64) -> tf.Tensor:
    sharpness = 1.12 / (math.sqrt(2) * 0.5 / bins)
    cdf = 0.5 * (1 + tf.tanh(sharpness * (tf.linspace(0.0, 1.0, bins + 1) - xy[..., None])))
    return tf.reshape(cdf[..., 1:] - cdf[..., :-1], (-1, 2 * bins))


def relative_l2(target: tf.Tensor, prediction: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean((prediction - target) ** 2 / (tf.stop_gradient(prediction) ** 2 + 0.01))


def cross_entropy(labels: tf.Tensor, logits: tf.Tensor) -> tf.Tensor:
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def build(args: argparse.Namespace, mode: str) -> tuple[Step, int]:
    batch = args.batch
    loss_of: Callable[[tf.Tensor, tf.Tensor], tf.Tensor]
    if args.workload == "mlp":
        layers = [Dense(args.width, "relu", use_bias=False) for _ in range(5)] + [
            Dense(3, use_bias=False)
        ]
        optimizer, loss_of = keras.optimizers.Adam(1e-2, 0.9, 0.99), relative_l2
        image = tf.random.uniform((1024, 1024, 3))

        def draw() -> tuple[tf.Tensor, tf.Tensor]:
            xy = tf.random.uniform((batch, 2))
            return one_blob(xy), tf.gather_nd(image, tf.cast(xy * 1024, tf.int32))
    else:
        makers: dict[str, Callable[[], tuple[list[Any], tuple[int, ...], Any]]] = {
            "vgg16": lambda: (vgg16(), (224, 224, 3), keras.optimizers.SGD(1e-4)),
            "c3d": lambda: (c3d(), (16, 112, 112, 3), keras.optimizers.Adam(1e-5)),
            "fcn5": lambda: (
                [Dense(width, "sigmoid") for width in (2048, 4096, 1024)] + [Dense(10)],
                (784,),
                keras.optimizers.SGD(0.05, 0.9),
            ),
        }
        layers, shape, optimizer = makers[args.workload]()
        x, y, loss_of = tf.random.uniform((batch, *shape)), tf.range(batch) % 10, cross_entropy

        def draw() -> tuple[tf.Tensor, tf.Tensor]:
            return x, y

    model = keras.Sequential(layers)
    model(draw()[0][:1])

    def train() -> tf.Tensor:
        inputs, targets = draw()
        with tf.GradientTape() as tape:
            loss = loss_of(targets, model(inputs, training=True))
        weights = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights, strict=True))
        return loss

    def infer() -> tf.Tensor:
        return model(draw()[0], training=False)

    step = tf.function(train if args.phase == "train" else infer, jit_compile=mode == "xla")
    return step, model.count_params()


def measure(step: Step, seconds: float) -> float:
    """Seconds per step: all timed steps over their wall time, after a warm-up."""

    def run(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            result = step()
        finite = bool(tf.reduce_all(tf.math.is_finite(result)))
        elapsed = time.perf_counter() - start
        if not finite:
            raise SystemExit("the run diverged; its timing is void")
        return elapsed / steps

    run(1)
    return run(max(2, round(seconds / run(1))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["vgg16", "c3d", "fcn5", "mlp"])
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--modes", default="graph,xla")
    parser.add_argument("--phase", choices=["train", "infer"], default="train")
    parser.add_argument("--width", type=int, default=128, help="mlp only")
    parser.add_argument("--seconds", type=float, default=5)
    args = parser.parse_args()

    for mode in args.modes.split(","):
        tf.random.set_seed(0)
        step, parameters = build(args, mode)
        seconds = measure(step, args.seconds)
        print(json.dumps({
            "peer": f"tensorflow {tf.__version__}", "mode": mode, "workload": args.workload,
            "phase": args.phase, "batch_size": args.batch, "precision": "fp32",
            "parameters": parameters, "step_seconds": round(seconds, 6),
            "samples_per_second": round(args.batch / seconds, 2),
            "peak_host_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        }), flush=True)  # fmt: skip


if __name__ == "__main__":
    main()
