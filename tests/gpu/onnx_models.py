"""Writes two small classifiers as exporters would: `python onnx_models.py FOLDER`.

cnn.onnx has the layers of a MobileNet, and transformer.onnx a BERT block that is spelled out. Their
weights are random, and their batch is open.
"""

import sys
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CLASSES = 5


class Graph:
    def __init__(self):
        self.nodes, self.initializers = [], []
        self.random = np.random.default_rng(0)

    def constant(self, values, kind=np.int64):
        name = f"onnx::Constant_{len(self.nodes)}"
        tensor = numpy_helper.from_array(np.array(values, kind))
        self.nodes.append(helper.make_node("Constant", [], [name], value=tensor))
        return name

    def real(self, value):
        return self.constant(value, np.float32)

    def weight(self, *shape, mean=0.0, spread=0.3):
        name = f"weight.{len(self.initializers)}"
        values = self.random.normal(mean, spread, shape).astype(np.float32)
        self.initializers.append(numpy_helper.from_array(values, name))
        return name

    def add(self, operator, *inputs, **attributes):
        name = f"/model/{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def conv(self, x, channels, filters, side=1, group=1):
        weight = self.weight(filters, channels // group, side, side)
        return self.add("Conv", x, weight, self.weight(filters), group=group, pads=[side // 2] * 4)

    def linear(self, x, width, units):
        return self.add("Add", self.add("MatMul", x, self.weight(width, units)), self.weight(units))

    def layer_norm(self, x, width):
        return self.add("LayerNormalization", x, self.weight(width, mean=1), self.weight(width))

    def classifier(self, features, width, inputs):
        weights = [self.weight(CLASSES, width), self.weight(CLASSES)]
        self.nodes.append(helper.make_node("Gemm", [features, *weights], ["logits"], transB=1))
        declared = [helper.make_tensor_value_info(*each) for each in inputs]
        logits = helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", CLASSES])
        graph = helper.make_graph(self.nodes, "model", declared, [logits], self.initializers)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def cnn():
    g = Graph()
    statistics = [g.weight(8, mean=mean, spread=0.1) for mean in (1, 0, 0, 1)]
    x = g.add("Relu", g.add("BatchNormalization", g.conv("pixels", 3, 8, side=3), *statistics))
    x = g.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    y = g.add("Clip", g.conv(x, 8, 8, side=3, group=8), g.real(0), g.real(6))
    y = g.add("Mul", y, g.add("HardSigmoid", g.conv(g.add("GlobalAveragePool", y), 8, 8)))
    y = g.add("HardSwish", g.add("Add", g.conv(y, 8, 8), x))
    y = g.add("ReduceMean", g.add("Concat", x, y, axis=1), axes=[2, 3], keepdims=0)
    return g.classifier(y, 16, [("pixels", TensorProto.FLOAT, ["batch", 3, 11, 10])])


def transformer():
    tokens, width, heads, hidden = 9, 16, 2, 24
    g = Graph()
    x = g.add("Add", g.add("Gather", g.weight(37, width), "input_ids"), g.weight(tokens, width))
    x = g.layer_norm(x, width)
    leading = g.add("Slice", g.add("Shape", x), g.constant([0]), g.constant([2]))

    def in_heads(order):
        shape = g.add("Concat", leading, g.constant([heads, -1]), axis=0)
        return g.add("Transpose", g.add("Reshape", g.linear(x, width, width), shape), perm=order)

    mask = g.add("Unsqueeze", "attention_mask", g.constant([1, 2]))
    padding = g.add("Sub", g.real(1), g.add("Cast", mask, to=TensorProto.FLOAT))
    bias = g.add("Mul", padding, g.real(np.finfo(np.float32).min))
    scores = g.add("MatMul", in_heads([0, 2, 1, 3]), in_heads([0, 2, 3, 1]))
    scores = g.add("Add", g.add("Div", scores, g.real(np.sqrt(width / heads))), bias)
    y = g.add("MatMul", g.add("Softmax", scores, axis=-1), in_heads([0, 2, 1, 3]))
    y = g.add("Reshape", g.add("Transpose", y, perm=[0, 2, 1, 3]), g.add("Shape", x))
    x = g.layer_norm(g.add("Add", g.linear(y, width, width), x), width)

    y = g.linear(x, width, hidden)
    gate = g.add("Add", g.add("Erf", g.add("Div", y, g.real(np.sqrt(2)))), g.real(1))
    y = g.add("Mul", g.add("Mul", y, gate), g.real(0.5))
    x = g.layer_norm(g.add("Add", g.linear(y, hidden, width), x), width)
    first = g.add("Tanh", g.add("Gather", x, g.constant(0), axis=1))
    names = ("input_ids", "attention_mask")
    return g.classifier(first, width, [(n, TensorProto.INT64, ["batch", tokens]) for n in names])


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for make in (cnn, transformer):
        model = make()
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, folder / f"{make.__name__}.onnx")
