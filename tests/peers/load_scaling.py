#!/usr/bin/env python3
"""Times `plugbench run` on ONNX graphs of several kinds, each at ten times the nodes of the last.

    load_scaling.py                               # run from the project's root; needs `onnx`
    load_scaling.py --nodes 2000 20000 --kinds chain weights --phase train

The tensors are tiny, so the time is that of reading, compiling, tuning, verifying and writing the
results. It is the CPU time of all processes. Exits 1 if a node costs over --most times as much in a
graph as in the next smaller one. Run nothing else meanwhile: large graphs wait mostly for memory.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 8


class Graph:
    """From the input `x` of [1, WIDTH] to one output of that shape."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"{kind}{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name

    def initializer(self, values: Any) -> str:
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return str(self.weights[-1].name)

    def weight(self, *shape: int) -> str:
        return self.initializer(self.random.uniform(-0.5, 0.5, shape).astype(np.float32))

    def integers(self, *values: int) -> str:
        return self.initializer(np.array(values, np.int64))

    def linear(self, x: str) -> str:
        return self.op("Add", self.op("MatMul", x, self.weight(WIDTH, WIDTH)), self.weight(WIDTH))

    def save(self, output: str, path: Path) -> None:
        x, y = (
            helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, WIDTH])
            for name in ("x", output)
        )
        graph = helper.make_graph(self.nodes, "graph", [x], [y], self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)


def chain(g: Graph, nodes: int) -> str:
    x = g.linear("x")
    while len(g.nodes) < nodes:
        x = g.op("Sigmoid", g.op("Sin", x))
    return x


def weights(g: Graph, nodes: int) -> str:
    x = "x"
    while len(g.nodes) < nodes:
        x = g.op("Tanh", g.linear(x))
    return x


def fan_out(g: Graph, nodes: int) -> str:
    """Every branch reads one value, and all are alive until the end."""
    x = g.op("Tanh", g.linear("x"))
    branches = [g.op("Softmax", g.op("Mul", x, g.weight(WIDTH))) for _ in range(nodes // 2)]
    return g.op("ReduceMean", g.op("Concat", *branches, axis=0), axes=[0])


def shapes(g: Graph, nodes: int) -> str:
    x = g.linear("x")
    shape, step = g.op("Shape", x), g.integers(1, 2)
    while len(g.nodes) < nodes:
        shape = g.op("Sub", g.op("Add", shape, step), step)
    return g.op("Reshape", x, shape)


def views(g: Graph, nodes: int) -> str:
    x = g.linear("x")
    column = g.integers(1, WIDTH)
    while len(g.nodes) < nodes:
        x = g.op("Reshape", g.op("Transpose", x), column)
    return g.op("Tanh", x)


KINDS: dict[str, Callable[[Graph, int], str]] = {
    kind.__name__: kind for kind in (chain, weights, fan_out, shapes, views)
}


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def seconds_to_run(program: str, kind: str, nodes: int, phase: str) -> float:
    with tempfile.TemporaryDirectory() as scratch:
        g = Graph()
        model = Path(scratch) / "model.onnx"
        g.save(KINDS[kind](g, nodes), model)
        settings = [
            f"phase={phase}",
            "threads=1",
            "measure={repeats: 1, steps: 2, warmup_steps: 1}",
        ]
        command = [program, "run", str(model), "--out", f"{scratch}/out"]
        command += [word for setting in settings for word in ("--set", setting)]
        before = children_seconds()
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"{kind} of {nodes} nodes failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
        return children_seconds() - before


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--program", default="build/bin/plugbench")
    parser.add_argument("--nodes", type=int, nargs="+", default=[2000, 20000, 200000])
    parser.add_argument("--kinds", nargs="+", choices=list(KINDS), default=list(KINDS))
    parser.add_argument("--phase", choices=["infer", "train"], default="infer")
    parser.add_argument("--most", type=float, default=1.6)
    arguments = parser.parse_args()
    worst = 0.0
    for kind in arguments.kinds:
        costs: list[float] = []
        for nodes in sorted(arguments.nodes):
            seconds = seconds_to_run(arguments.program, kind, nodes, arguments.phase)
            print(f"{kind:8} {nodes:7} nodes {seconds:7.2f} s", flush=True)
            worst = max([worst, *(seconds / nodes / cost for cost in costs[-1:])])
            costs.append(seconds / nodes)
    print(f"at worst, a node costs {worst:.2f} times as much as in the next smaller graph")
    return int(worst > arguments.most)


if __name__ == "__main__":
    sys.exit(main())
