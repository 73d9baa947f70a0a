"""Runs the graphs that pytorch_test.cpp recorded in PyTorch, in fp64, and prints a verdict on each.

An op that PyTorch has under the same name, with the same attributes, needs nothing here. Any other
is a method of `Ops`.
"""

import json
import math
import sys
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F

# The reference's results come rounded to fp32.
TOLERANCE = 1e-6

RENAMED = {
    "hard_swish": F.hardswish,
    "hard_sigmoid": F.hardsigmoid,
    "negate": torch.neg,
    "is_nan": torch.isnan,
    "power": torch.pow,
    "equal": torch.eq,
    "stop_gradient": torch.detach,
    "mean_loss": torch.mean,
    "sigmoid_cross_entropy": F.binary_cross_entropy_with_logits,
    "l2_loss": F.mse_loss,
}
REDUCTIONS = {
    "reduce_sum": torch.sum,
    "reduce_mean": torch.mean,
    "reduce_max": torch.amax,
    "reduce_min": torch.amin,
}
# These say how weights start, and the weights are given.
IGNORED = {"weight_init", "weight_scale", "bias_init", "bias_scale", "shared"}


def per_axis(x, lengths):
    return list(lengths) * (x.dim() - 2) if len(lengths) == 1 else list(lengths)


def spatial(name, x):
    return getattr(F, f"{name}{x.dim() - 2}d")


def pads(before, after):
    return [length for pair in zip(before[::-1], after[::-1], strict=True) for length in pair]


def pool_arguments(x, attributes, fill):
    """PyTorch's pools pad both sides alike, so other padding is done first."""
    rest = {name: per_axis(x, lengths) for name, lengths in attributes.items()}
    if "padding_after" in rest:
        x = F.pad(x, pads(rest.pop("padding"), rest.pop("padding_after")), value=fill)
    return x, rest


class Ops:
    """One pass over a graph, as docs/plugins/ops.md defines it."""

    def __init__(self, case, weights, training):
        self.case = case
        self.training = training
        self.weights = {name: torch.tensor(values).double() for name, values in weights.items()}
        for name in case["gradients"]:
            self.weights[name].requires_grad_()
        self.loss = 0
        self.outputs = {}
        values = {}
        for result, op, self.layer, inputs, given in case["calls"]:
            attributes = {name: value for name, value in given.items() if name not in IGNORED}
            made = self.apply(op, [values[i] for i in inputs], attributes)
            if made is not None:
                values.update(enumerate(made if isinstance(made, tuple) else [made], result))

    def apply(self, op, inputs, attributes):
        if op in REDUCTIONS:
            axes = attributes.get("axes", list(range(inputs[0].dim())))
            return REDUCTIONS[op](*inputs, axes, attributes.get("keep_axes", False))
        known = getattr(self, op, None) or RENAMED.get(op) or getattr(F, op, None)
        return (known or getattr(torch, op))(*inputs, **attributes)

    def own(self, name, *shape):
        """The layer's weight, if it has one, which must have PyTorch's shape."""
        name = f"{self.layer}.{name}"
        if name not in self.weights:
            return None
        weight = self.weights[name].view(*shape)
        assert list(weight.shape) == self.case["shapes"][name]
        return weight

    def affine(self, given, *shape):
        return given or (self.own("weight", *shape), self.own("bias", *shape))

    def input(self, field):
        _, kind, shape, (scale,) = next(each for each in self.case["fields"] if each[0] == field)
        values = torch.tensor(self.case["data"][field]).view(self.case["batch"], *shape)
        return values.long() if "int" in kind and scale == 1 else values.double() * scale

    def minimize(self, loss, weight):
        self.loss = self.loss + weight * loss

    def output(self, x, name):
        self.outputs[name] = x

    def note(self, text):
        assert text

    def count_tokens(self, count):
        assert count > 0

    def parameter(self, shape=None, values=None, trained=True):
        weight = self.weights[self.layer]
        assert values is None or weight.tolist() == values
        assert weight.requires_grad == trained
        return weight.view(shape or self.case["shapes"][self.layer])

    def constant(self, shape, values=None, integers=None):
        flat = torch.tensor(values).double() if values else torch.tensor(integers)
        return flat.expand(math.prod(shape)).reshape(shape)

    def dense(self, x, *given, **attributes):
        return self.linear(x.flatten(1), *given, **attributes)

    def linear(self, x, *given, outputs=None, bias=True, transposed=False):
        if not given:
            shape = (-1, outputs) if transposed else (outputs, -1)
            given = self.own("weight", *shape), self.own("bias", -1) if bias else None
        weight, *rest = given
        return F.linear(x.double(), weight.T if transposed else weight, *rest)

    def embedding(self, indices, count, width):
        return F.embedding(indices, self.own("weight", count, width))

    def gather(self, x, indices, axis=0):
        return x[(slice(None),) * (axis % x.dim()) + (indices,)]

    def conv(self, x, *given, outputs, window, same_padding=False, bias=True, **rest):
        window = per_axis(x, window)
        if not given:
            given = self.own("weight", outputs, -1, *window), self.own("bias", -1) if bias else None
        before = per_axis(x, rest.pop("padding", [0]))
        x = F.pad(x, pads(before, per_axis(x, rest.pop("padding_after", before))))
        return spatial("conv", x)(x, *given, padding="same" if same_padding else 0, **rest)

    def conv_transpose(self, x, outputs, window, bias=True, **rest):
        weight = self.own("weight", x.shape[1], outputs // rest.get("groups", 1), *window)
        shift = self.own("bias", -1) if bias else None
        return spatial("conv_transpose", x)(x, weight, shift, **rest)

    def max_pool(self, x, window, round_up=False, **rest):
        x, rest = pool_arguments(x, rest, -math.inf)
        return spatial("max_pool", x)(x, per_axis(x, window), ceil_mode=round_up, **rest)

    def average_pool(self, x, window, round_up=False, **rest):
        x, rest = pool_arguments(x, rest, 0)
        return spatial("avg_pool", x)(x, per_axis(x, window), ceil_mode=round_up, **rest)

    def resample(self, x, axis, taps, indices, weights):
        terms = x.movedim(axis, -1)[..., indices] * torch.tensor(weights).double()
        return terms.unflatten(-1, (-1, taps)).sum(-1).movedim(-1, axis)

    def resize(self, x, size=None, scale=None, mode="nearest", align_corners=None):
        if mode == "linear":
            mode = ["linear", "bilinear", "trilinear"][x.dim() - 3]
        scale = scale and [float(factor) for factor in per_axis(x, scale)]
        return F.interpolate(x, size, scale, mode, align_corners)

    def pad(self, x, before, after, mode="constant", value=None):
        rows = x.reshape(1, -1, *x.shape[-len(before) :])
        padded = F.pad(rows, pads(before, after), mode, value)
        return padded.reshape(*x.shape[: -len(before)], *padded.shape[2:])

    def batch_norm(self, x, *given, epsilon=1e-5, momentum=0.1, frozen=False):
        if frozen:
            return F.batch_norm(x, *given[2:], *given[:2], False, momentum, epsilon)
        running = self.own("running_mean", -1), self.own("running_var", -1)
        return F.batch_norm(x, *running, *self.affine((), -1), self.training, momentum, epsilon)

    def layer_norm(self, x, *given, rank=1, epsilon=1e-5, affine=True, bias=True):
        weight, shift = self.affine(given, x.shape[-rank:])
        assert given or (weight is not None, shift is not None) == (affine, affine and bias)
        return F.layer_norm(x, x.shape[-rank:], weight, shift, epsilon)

    def rms_norm(self, x, rank=1, epsilon=1e-6, affine=True):
        weight = self.own("weight", x.shape[-rank:])
        assert (weight is not None) == affine
        return F.rms_norm(x, x.shape[-rank:], weight, epsilon)

    def group_norm(self, x, groups, epsilon=1e-5):
        return F.group_norm(x.contiguous(), groups, *self.affine((), -1), epsilon)

    def instance_norm(self, x, epsilon=1e-5, affine=False):
        weight, shift = self.affine((), -1)
        assert (weight is not None) == affine
        return F.instance_norm(x.contiguous(), weight=weight, bias=shift, eps=epsilon)

    def softmax(self, x, axis=-1):
        return F.softmax(x, axis)

    def log_softmax(self, x, axis=-1):
        return F.log_softmax(x, axis)

    def attention(self, q, k, v, mask=None, causal=False, scale=None, dropout=0):
        assert not (self.training and dropout)
        queries, keys = q.shape[2], k.shape[2]
        added = torch.zeros(*q.shape[:3], keys)
        if mask is not None:
            added = added + (mask if mask.is_floating_point() else (mask != 0).double().log())
        if causal:
            added = added + torch.ones(queries, keys).tril(keys - queries).log()
        return F.scaled_dot_product_attention(q, k, v, added, scale=scale, enable_gqa=True)

    def rotary(self, x, *tables, theta=10000, first_position=0, interleaved=False):
        tokens, width = x.shape[-2:]
        positions = torch.arange(tokens).double() + first_position
        angles = torch.outer(positions, theta ** (-torch.arange(0, width, 2).double() / width))
        pairs = torch.complex(*((x[..., 0::2], x[..., 1::2]) if interleaved else x.chunk(2, -1)))
        turns = torch.complex(*tables) if tables else torch.polar(torch.ones_like(angles), angles)
        turned = pairs * (turns[:, None] if (turns.dim(), x.dim()) == (3, 4) else turns)
        return torch.stack([turned.real, turned.imag], -1 if interleaved else -2).flatten(-2)

    def dropout(self, x, rate):
        assert not self.training and rate > 0
        return x

    def leaky_relu(self, x, slope=0.01):
        return F.leaky_relu(x, slope)

    def gelu_tanh(self, x):
        return F.gelu(x, approximate="tanh")

    def clip(self, x, minimum=None, maximum=None):
        return x.clamp(minimum, maximum)

    def cast(self, x, to):
        return x.to({"real": torch.float64, "integer": torch.int64, "boolean": torch.bool}[to])

    def argmax(self, x, axis=-1, keep_axes=False):
        return x.argmax(axis, keep_axes)

    def cumulative_sum(self, x, reverse=False):
        return x.flip(-1).cumsum(-1).flip(-1) if reverse else x.cumsum(-1)

    def quotient(self, a, b):
        return a.div(b, rounding_mode="trunc")

    def top_k(self, x, count):
        return x.argsort(stable=True, descending=True)[..., :count]

    def scatter(self, x, indices, updates, combine="none"):
        rows, listed = list(x), updates.flatten(0, indices.dim() - 1)
        for index, update in zip(indices.flatten(), listed, strict=True):
            held = rows[index]
            rows[index] = update if combine == "none" else getattr(torch, combine)(held, update)
        return torch.stack(rows)

    def flatten(self, x):
        return x.flatten(1)

    def transpose(self, x, order):
        return x.permute(order)

    def broadcast(self, x, shape):
        return x.expand(shape)

    def slice(self, x, axis, start=0, end=None, step=1):
        return x[(slice(None),) * (axis % x.dim()) + (slice(start, end, step),)]

    def split(self, x, axis, sizes=None, parts=None):
        return x.split(sizes or x.shape[axis] // parts, axis)

    def concat(self, *parts, axis=1):
        return torch.cat(parts, axis)

    def softmax_cross_entropy(self, logits, labels, axis=-1, ignored_label=-1):
        rows = logits.movedim(axis, -1).flatten(0, -2)
        total = F.cross_entropy(rows, labels.flatten(), ignore_index=ignored_label, reduction="sum")
        return total / (labels != ignored_label).sum().clamp(min=1)

    def relative_l2_loss(self, prediction, target):
        return ((prediction - target) ** 2 / (prediction.detach() ** 2 + 0.01)).mean()


def differences(what, found, wanted):
    """A tensor that cancels to nearly nothing is measured by the others."""
    norms = {name: values.double().norm().item() for name, values in wanted.items()}
    least = 1e-6 * max(norms.values(), default=0)
    for name, values in wanted.items():
        error = (torch.tensor(found[name]) - values.double().flatten()).norm().item()
        if not error <= TOLERANCE * max(norms[name], least):
            yield f"{what}{name} is off by {error:.3g} in {norms[name]:.3g}"


def compare(case):
    # PyTorch would draw another mask.
    if all(call[1] != "dropout" and "dropout" not in call[4] for call in case["calls"]):
        step = Ops(case, case["weights"], training=True)
        step.loss.backward()
        yield from differences("the ", case, {"loss": step.loss})
        gradients = {name: step.weights[name].grad for name in case["gradients"]}
        yield from differences("the gradient of ", case["gradients"], gradients)
        yield from differences("", case["weights_after"], step.weights)
    outputs = Ops(case, case["weights_after"], training=False).outputs
    yield from differences("the output ", case["outputs"], outputs)


def main():
    torch.set_default_dtype(torch.float64)
    torch.set_num_threads(1)
    warnings.filterwarnings("ignore", "Using padding='same'")
    for line in Path(sys.argv[1]).read_text().splitlines():
        case = json.loads(line)
        try:
            print(f"{case['name']}: {'; '.join(compare(case)) or 'agrees'}")
        except Exception as error:
            error.add_note(f"in the case '{case['name']}'")
            raise


if __name__ == "__main__":
    main()
