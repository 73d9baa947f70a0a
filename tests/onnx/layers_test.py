"""The operators of network layers, with random attributes. Each is compared with ONNX's reference
implementation, or with its definition in NumPy where that one lacks the case or gets it wrong."""

import itertools
import math

from onnx_case import OnnxCase, example, helper, model_of, np

AUTO_PADS = ["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]


class Draw:
    def __init__(self, seed=1):
        self.random = np.random.default_rng(seed)
        self.numbers = itertools.count()

    def reals(self, *shape):
        return self.random.uniform(-1, 1, shape).astype(np.float32)

    def integers(self, least, most, count=None):
        return np.asarray(self.random.integers(least, most + 1, count)).tolist()

    def one_of(self, *choices):
        return choices[self.integers(0, len(choices) - 1)]

    def node(self, op, inputs, expected=None, opset=22, fed=1, outputs=1, **attributes):
        """One node, whose first `fed` inputs come from the dataset. None is left out."""
        names = ["" if array is None else f"in{i}" for i, array in enumerate(inputs)]
        arrays = [(name, np.asarray(a)) for name, a in zip(names, inputs, strict=True) if name]
        results = [f"out{i}" for i in range(len(expected) if expected else outputs)]
        feeds = dict(arrays[:fed])
        node = helper.make_node(op, names, results, **attributes)
        model = model_of([node], feeds, results, opset, dict(arrays[fed:]))
        return example(f"{op}{next(self.numbers)}", model, feeds, expected)

    def window(self):
        """The attributes of a sliding window, an input's lengths, and the padding in effect."""
        rank = self.one_of(1, 2, 2, 3)
        size, strides = self.integers(1, 3, rank), self.integers(1, 3, rank)
        mode = self.one_of(*AUTO_PADS)
        dilations = self.integers(1, self.one_of(1, 2) if mode == "NOTSET" else 1, rank)
        reach = (np.array(size) - 1) * dilations + 1
        lengths = reach + self.integers(0, 3, rank)
        attributes = {"kernel_shape": size, "strides": strides, "dilations": dilations}
        if mode == "NOTSET":
            pads = [self.integers(0, each - 1) for each in size + size]
            return attributes | {"pads": pads}, lengths, pads
        total = np.maximum((-(-lengths // strides) - 1) * strides + reach - lengths, 0)
        total *= mode != "VALID"
        before = total // 2 if mode == "SAME_UPPER" else total - total // 2
        return attributes | {"auto_pad": mode}, lengths, [*before, *(total - before)]


def windows_of(attributes, lengths, pads, ceil_mode=0):
    """For each axis and each window on it, the places of its taps. Some lie outside."""
    axes = []
    for i, length in enumerate(lengths):
        taps = np.arange(attributes["kernel_shape"][i]) * attributes["dilations"][i] - pads[i]
        stride = attributes["strides"][i]
        steps = (length + pads[len(lengths) + i] - 1 - taps[-1]) / stride
        starts = np.arange((math.ceil(steps) if ceil_mode else math.floor(steps)) + 1) * stride
        axes.append([taps + start for start in starts if start - pads[i] < length])
    return axes


def convolutions(draw):
    for _ in range(16):
        attributes, lengths, pads = draw.window()
        groups, opset = draw.one_of(1, 2, 3), draw.one_of(11, 22)
        x = draw.reals(2, groups * draw.integers(1, 2), *lengths)
        w = draw.reals(2 * groups, x.shape[1] // groups, *attributes["kernel_shape"])
        bias = draw.one_of(None, draw.reals(2 * groups))
        axes = windows_of(attributes, lengths, pads)
        padded = np.pad(x, [(0, 0)] * 2 + [(0, 8)] * len(lengths))
        y = np.zeros((2, len(w), *map(len, axes)), np.float32)
        for at in np.ndindex(y.shape[2:]):
            patch = padded[..., *np.ix_(*(axis[i] for axis, i in zip(axes, at, strict=True)))]
            terms = patch.reshape(2, groups, 1, -1) * w.reshape(groups, 2, -1)
            y[..., *at] = terms.sum(-1).reshape(2, -1) + (0 if bias is None else bias)
        yield draw.node("Conv", [x, w, bias], [y], opset, group=groups, **attributes)


def transposed_convolutions(draw):
    for _ in range(20):
        attributes, lengths, pads = draw.window()
        rank, groups, strides = len(lengths), draw.one_of(1, 2), attributes["strides"]
        lengths += 1
        x = draw.reals(2, 2 * groups, *lengths)
        w, bias = draw.reals(2 * groups, 3, *attributes["kernel_shape"]), draw.reals(3 * groups)
        extra = attributes["output_padding"] = [draw.integers(0, each - 1) for each in strides]
        reach = (np.array(w.shape[2:]) - 1) * attributes["dilations"] + 1
        full = (lengths - 1) * strides + reach + extra
        mode = attributes.get("auto_pad", "")
        wanted = full - pads[:rank] - pads[rank:]
        if mode.startswith("SAME") or (not mode and draw.one_of(0, 1)):
            wanted = (
                lengths * strides if mode else np.maximum(full - draw.integers(0, 3, rank), lengths)
            )
            attributes |= {} if mode else {"output_shape": wanted.tolist()}
            total = np.maximum(full - wanted, 0)
            pads = total // 2 if mode == "SAME_UPPER" else total - total // 2
        y = np.zeros((2, groups, 3, *(full + 2)), np.float32)
        for tap in np.ndindex(w.shape[2:]):
            first = np.multiply(tap, attributes["dilations"])
            y[..., *map(slice, first, first + lengths * strides, strides)] += np.einsum(
                "ngi...,gio->ngo...",
                x.reshape(2, groups, 2, *lengths),
                w[..., *tap].reshape(groups, 2, 3),
            )
        y = y[..., *map(slice, pads[:rank], pads[:rank] + wanted)].reshape(2, -1, *wanted)
        y += bias.reshape(-1, *[1] * rank)
        yield draw.node("ConvTranspose", [x, w, bias], [y], group=groups, **attributes)


def pools(draw):
    for _ in range(20):
        attributes, lengths, pads = draw.window()
        rank = len(lengths)
        attributes["ceil_mode"] = draw.one_of(0, 1) if "pads" in attributes else 0
        x, order = draw.reals(2, 3, *lengths), draw.one_of(0, 1)
        flat = np.arange(lengths.prod()).reshape(lengths, order="CF"[order])
        flat = flat + np.arange(6).reshape(2, 3, *[1] * rank) * flat.size
        axes = windows_of(attributes, lengths, pads, attributes["ceil_mode"])
        results = []
        for taps in itertools.product(*axes):
            inside = [t[(t >= 0) & (t < n)] for t, n in zip(taps, lengths, strict=True)]
            values, places = (each[..., *np.ix_(*inside)].reshape(2, 3, -1) for each in (x, flat))
            padded = math.prod((t < lengths[i] + pads[rank + i]).sum() for i, t in enumerate(taps))
            place = np.take_along_axis(places, values.argmax(-1, keepdims=True), -1)[..., 0]
            norm = (abs(values) ** 3).sum(-1) ** (1 / 3)
            results.append([values.max(-1), place, values.mean(-1), values.sum(-1) / padded, norm])
        largest, place, mean, padded_mean, norm = (
            np.stack(each, -1).reshape(2, 3, *map(len, axes)) for each in zip(*results, strict=True)
        )
        yield draw.node("MaxPool", [x], [largest, place], 11, storage_order=order, **attributes)
        yield draw.node("AveragePool", [x], [mean], **attributes)
        yield draw.node("AveragePool", [x], [padded_mean], count_include_pad=1, **attributes)
        yield draw.node("LpPool", [x], [norm], p=3, **attributes)
    x = draw.reals(2, 3, 4, 2, 3)
    yield draw.node("GlobalLpPool", [x], [np.sqrt((x * x).sum((2, 3, 4), keepdims=True))])


def resizings(draw):
    transforms = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners"]
    transforms += ["asymmetric", "tf_crop_and_resize"]
    for transform, mode, _ in itertools.product(transforms, ["nearest", "linear", "cubic"], "ab"):
        x = draw.reals(2, *draw.integers(4, 6, 2))
        attributes = {"mode": mode, "coordinate_transformation_mode": transform}
        roi, scales, sizes = None, None, np.array([2, *draw.integers(2, 8, 2)])
        if mode == "nearest":
            roundings = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
            attributes["nearest_mode"] = draw.one_of(*roundings)
        else:
            attributes |= {
                "antialias": draw.one_of(0, 1),
                "exclude_outside": draw.one_of(0, int(mode == "cubic")),
            }
        if transform == "tf_crop_and_resize":
            roi = np.float32([0, 0.125, -0.25, 1, 0.75, 1.125])
        elif mode == "nearest" or draw.one_of(0, 1):
            scales, sizes = np.float32([1, draw.one_of(0.5, 2), draw.one_of(0.625, 1.25)]), None
        yield draw.node("Resize", [x, roi, scales, sizes], **attributes)
    x, nothing = draw.reals(1, 2, 3, 4), np.float32([])
    twice = x.repeat(2, 2).repeat(3, 3)
    yield draw.node("Resize", [x, nothing, nothing, np.array(twice.shape)], [twice], 11)
    yield draw.node("Resize", [x, np.float32([1, 1, 2, 3])], [twice], 10)
    old = {"coordinate_transformation_mode": "tf_half_pixel_for_nn", "nearest_mode": "floor"}
    yield draw.node("Resize", [x, nothing, np.float32([1, 1, 1, 0.5])], [x[..., 1::2]], 11, **old)


def paddings(draw):
    for mode, _ in itertools.product(["constant", "reflect", "edge", "wrap"], range(3)):
        x, pads = draw.reals(2, 4, 5), np.array(draw.integers(-1, 6, 4))
        x = draw.one_of(x, (x * 9).astype(np.int64))
        start, end = np.maximum(-pads[:2], 0), np.minimum(pads[2:], 0) + np.array([5, 4])
        kept = x[:, start[1] : end[1], start[0] : end[0]]
        widths = [(0, 0), *np.maximum(pads, 0).reshape(2, 2).T[::-1]]
        y = np.pad(kept, widths, mode, **({"constant_values": 3} if mode == "constant" else {}))
        yield draw.node("Pad", [x, pads, x.dtype.type(3), np.array([-1, 1])], [y], mode=mode)


def products(draw):
    lengths = {"a": 2, "b": 3, "c": 4, "D": 5, "e": 1}
    equations = ["ab,bc", "Da,ab", "a,b->ab", "aab->ba", "aba,bcb->c", "abc,cb,cD->Da", "ab,ab->"]
    equations += ["abc,aDc->abD", "aec,ceD->De", "abc,D->", "ab,ab,ab->b", " a b , c b -> c a "]
    for equation in equations:
        terms = equation.replace(" ", "").partition("->")[0].split(",")
        inputs = [draw.reals(*(lengths[letter] for letter in term)) for term in terms]
        yield draw.node("Einsum", inputs, [np.einsum(equation, *inputs)], equation=equation)
    for equation in ["...ab,...bc->...ac", "...ab,...bc", "...ab,...bc->c...a"]:
        inputs = [draw.reals(2, 1, 3, 4), draw.reals(5, 4, 2)]
        yield draw.node("Einsum", inputs, [np.einsum(equation, *inputs)], equation=equation)
    for a, b in [((2, 3, 4), (1, 1, 1, 4, 5)), ((3, 4), (2, 4, 1)), ((2, 0), (0, 3))]:
        yield draw.node("MatMul", [draw.reals(*a), draw.reals(*b)], fed=int(0 not in a))
    yield draw.node("MatMul", [np.array([[2, -3]]), np.array([[5], [7]])])
    for c in [(4,), (4, 1), (1, 4), ()]:
        yield draw.node("Gemm", [draw.reals(4, 3), draw.reals(4, 3), draw.reals(*c)], transB=1)


def norms(draw):
    for shape in [(3,), (2, 3), (2, 3, 4), (2, 3, 2, 1, 2, 2)]:
        x, channels = draw.reals(*shape), 3 if len(shape) > 1 else 1
        scale, bias, mean, variance = draw.reals(4, channels, *[1] * (len(shape) - 2))
        y = (x - mean) / np.sqrt(variance + 2 + 1e-5) * scale + bias
        weights = [each.ravel() for each in (scale, bias, mean, variance + 2)]
        yield draw.node("BatchNormalization", [x, *weights], [y], draw.one_of(11, 15))
    x = draw.reals(2, 6, 4)
    for scale, bias in [
        ((4,), (6, 4)),
        ((1, 6, 4), (1,)),
        ((2, 1, 4), (6, 1)),
        ((6, 4), (2, 6, 4)),
    ]:
        yield draw.node("LayerNormalization", [x, draw.reals(*scale), draw.reals(*bias)], axis=1)
    rows, (scale, bias) = x.reshape(2, 3, 8), draw.reals(2, 3, 1)
    y = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    y = (y * scale + bias).reshape(x.shape)
    yield draw.node("GroupNormalization", [x, scale[:, 0], bias[:, 0]], [y], 18, num_groups=3)
    for size in [2, 5, 20]:
        near = [x[:, max(c - (size - 1) // 2, 0) : c + size // 2 + 1] for c in range(6)]
        squares = np.stack([(each * each).sum(1) for each in near], 1)
        yield draw.node("LRN", [x], [x / (1 + 3 / size * squares) ** 0.75], size=size, alpha=3.0)
    rows = np.float32([[0, 0], [-1, 3]])
    yield draw.node("LpNormalization", [rows], [rows / 4], p=1)


def recurrence(op, x, w, r, bias, states, resets_last):
    """One step of one sequence."""

    def sigmoid(value):
        return 1 / (1 + np.exp(-value))

    h = states[0]
    given, own = (each.reshape(-1, len(h)) for each in [w @ x + bias[0], r @ h + bias[1]])
    if op == "RNN":
        return [np.tanh(given[0] + own[0])]
    gates = sigmoid(given + own)
    if op == "LSTM":
        memory = gates[2] * states[1] + gates[0] * np.tanh(given[3] + own[3])
        return [gates[1] * np.tanh(memory), memory]
    kept = gates[1] * own[2] if resets_last else (r @ (gates[1] * h) + bias[1])[-len(h) :]
    return [(1 - gates[0]) * np.tanh(given[2] + kept) + gates[0] * h]


def recurrent_layers(draw):
    kinds = [("RNN", 1, 0), ("GRU", 3, 0), ("GRU", 3, 1), ("LSTM", 4, 0)]
    for (op, gates, resets_last), way in itertools.product(kinds, ["reverse", "bidirectional"]):
        ways, lengths = 1 if way == "reverse" else 2, np.int32([4, 1, 3])
        x, bias = draw.reals(4, 3, 2), draw.reals(ways, 2, gates * 5)
        w, r = draw.reals(ways, gates * 5, 2), draw.reals(ways, gates * 5, 5)
        first = draw.reals(2 if op == "LSTM" else 1, ways, 3, 5)
        y, last = np.zeros((4, ways, 3, 5)), first.copy()
        for d, row in np.ndindex(ways, 3):
            for t in range(lengths[row])[:: -1 if d == ways - 1 else 1]:
                states = last[:, d, row]
                states[:] = recurrence(op, x[t, row], w[d], r[d], bias[d], states, resets_last)
                y[t, d, row] = states[0]
        attributes = {"direction": way, "hidden_size": 5, "layout": draw.one_of(0, 1)}
        attributes |= {"linear_before_reset": 1} if resets_last else {}
        if attributes["layout"]:
            x, y = x.swapaxes(0, 1), y.transpose(2, 0, 1, 3)
            first, last = first.swapaxes(1, 2), last.swapaxes(1, 2)
        inputs = [x, w, r, bias.reshape(ways, -1), lengths, *first]
        yield draw.node(op, inputs, [y, *last], fed=5, **attributes)
    x, one = np.float32([[[-3], [-1], [0.5], [3]]]), np.ones((2, 1, 1), np.float32)
    y = np.stack(
        [np.clip(x * 0.5 + 0.25, 0, 1), np.maximum(x.clip(-2, 2), 0.125 * x.clip(-2, 2))], 1
    )
    attributes = {"activations": ["HardSigmoid", "LeakyRelu"], "direction": "bidirectional"}
    attributes |= {"activation_alpha": [0.5, 0.125], "activation_beta": [0.25], "clip": 2.0}
    yield draw.node("RNN", [x, one, one], [y], hidden_size=1, **attributes)


def samplings(draw):
    modes = itertools.product(["linear", "nearest", "cubic"], ["zeros", "border", "reflection"])
    for (mode, padding), corners in itertools.product(modes, [0, 1]):
        # Beyond the border the reference's cubic stops at the edge, and the standard's goes on.
        grid = draw.reals(2, 2, 3, 2) * (1 if (mode, padding) == ("cubic", "border") else 3)
        attributes = {"mode": mode, "padding_mode": padding, "align_corners": corners}
        yield draw.node(
            "GridSample", [draw.reals(2, 2, 3, draw.one_of(2, 4)), grid], fed=2, **attributes
        )
    x, grid = draw.reals(2, 2, 1), draw.reals(2, 3, 1)
    for mode, corners in [("linear", 1), ("nearest", 0)]:
        yield draw.node(
            "GridSample", [x, grid], [x.repeat(3, 2)], fed=2, mode=mode, align_corners=corners
        )
    inputs = [draw.reals(2, 12, 12), np.array([5, 6]), np.array([2, 3])]
    yield draw.node("Col2Im", inputs, strides=[2, 1], pads=[1, 0, 0, 2], dilations=[1, 2])


def attentions(draw):
    for queries, keys, past, cap in [(3, 3, 2, 0), (4, 2, 0, 0), (2, 4, 1, 0), (3, 3, 0, 2)]:
        q, (k, v) = draw.reals(2, 4, queries, 6), draw.reals(2, 2, 2, past + keys, 6)
        mask = draw.reals(2, 1, queries, past + keys) > -0.5
        mask[..., 0] = True
        scores = q @ k.repeat(2, 1).swapaxes(2, 3) / math.sqrt(6)
        shares = np.exp(np.tanh(scores / cap) * cap if cap else scores)
        shares *= mask * np.tri(queries, past + keys, past)
        y = shares / shares.sum(-1, keepdims=True) @ v.repeat(2, 1)
        mask = draw.one_of(mask, np.where(mask, 0, -np.inf).astype(np.float32))
        inputs = [q, k[:, :, past:], v[:, :, past:], mask]
        inputs += [k[:, :, :past], v[:, :, :past]] if past else []
        yield draw.node("Attention", inputs, [y, k, v], 23, 3, is_causal=1, softcap=float(cap))


FAMILIES = [convolutions, transposed_convolutions, pools, resizings, paddings, products, norms]
FAMILIES += [recurrent_layers, samplings, attentions]


class LayersTest(OnnxCase):
    def test_layers_with_random_attributes_give_what_their_definitions_do(self):
        draw = Draw()
        self.check([each for family in FAMILIES for each in family(draw)], rtol=1e-4, atol=1e-5)

    def test_training_reaches_the_weights_of_every_layer_and_spares_stored_statistics(self):
        draw, node = Draw(), helper.make_node
        x, ones = draw.reals(4, 2, 5, 5), np.ones(3, np.float32)
        trained = {"w": draw.reals(3, 2, 3, 3), "up": draw.reals(3, 3, 2, 2), "bias": draw.reals(3)}
        trained |= {"W": draw.reals(1, 12, 4), "R": draw.reals(1, 12, 3), "scale": ones}
        trained |= {"grid": draw.reals(4, 2, 2, 2)}
        given = {"pads": [0, 0, 0, 1] * 2, "sizes": [4, 3, 4, 6], "rows": [4, 3, 4]}
        given |= {"mean": draw.reals(3), "variance": ones}
        nodes = [
            node("Pad", ["x", "pads"], "a"),
            node("Conv", "aw", "b"),
            # The scale is its own variance too, as where an exporter merges equal initializers.
            node("BatchNormalization", ["b", "scale", "bias", "mean", "scale"], "c"),
            node("ConvTranspose", ["c", "up"], "d", pads=[1, 0, 0, 0]),
            node("BatchNormalization", ["d", "scale", "bias", "mean", "variance"], "e", "norm"),
            node("Resize", ["e", "", "", "sizes"], "f", mode="cubic"),
            node("MaxPool", "f", "g", kernel_shape=[2, 2], dilations=[1, 2], pads=[1, 1, 0, 0]),
            node("LRN", "g", "h", size=2),
            node("GridSample", ["h", "grid"], "i"),
            node("Reshape", ["i", "rows"], "j"),
            node("LSTM", "jWR", ["", "k"], layout=1),
            node("Einsum", "k", "y", equation="bdh->bh"),
        ]
        nodes[4].attribute.append(helper.make_attribute("training_mode", 1))
        path = self.file_of(model_of(nodes, {"x": x}, ["y"], 22, trained | given))
        case = {
            "model": {"type": "onnx", "path": str(path)},
            "phase": "train",
            "batch_size": 4,
            "dataset": self.dataset(
                x=(list(x.shape), x.ravel().tolist()), target=([4], [2, 0, 1, 2])
            ),
            "optimizer": {"type": "sgd", "learning_rate": 0.1},
            "weights": {"save": "weights.safetensors"},
        }
        saved = self.saved(self.run_well([case])[0], "weights")
        moved = trained | {"norm.running_mean": given["mean"], "norm.running_var": ones}
        self.assertEqual(saved.keys(), moved.keys())
        for name, start in moved.items():
            self.assertFalse(np.allclose(saved[name][1], start.ravel(), 0, 1e-6), name)

    def test_a_layer_that_does_not_fit_its_input_is_refused_with_the_cause(self):
        draw = Draw()
        x, w, huge = draw.reals(1, 2, 4, 4), draw.reals(2, 2, 3, 3), 2**62
        rows, gates = draw.reals(3, 1, 2), draw.reals(1, 4, 2)
        faults = [
            ("strides must have 2 entries", "Conv", [x, w], {"strides": [1]}),
            ("must be from 0 to", "Conv", [x, w], {"pads": [huge] * 4}),
            ("one of NOTSET", "Conv", [x, w], {"auto_pad": "SAME"}),
            ("leaves nothing", "ConvTranspose", [x, w], {"pads": [3] * 4}),
            ("does not fit on axis 3", "MaxPool", [x], {"kernel_shape": [1, 5]}),
            ("its scale is [3]", "BatchNormalization", [x, *draw.reals(4, 3)], {}),
            ("cannot be multiplied", "MatMul", [x, w], {}),
            ("does not fit its input", "Einsum", [x], {"equation": "abc"}),
            ("axis 3 would be", "Resize", [x, None, None, [1, 2, 4, huge]], {}),
            ("constants other than weights", "Resize", [x, None, None, [1, 2, 4, 2**30]], {}),
            ("cut more than", "Pad", [x, [0, 0, 0, -3] * 2], {}),
            ("its input R is", "LSTM", [rows, gates, gates], {}),
            ("into 3 heads", "Attention", [rows] * 3, {"q_num_heads": 3, "kv_num_heads": 3}),
        ]
        nodes = [draw.node(op, inputs, [x], 23, **rest) for _, op, inputs, rest in faults]
        errors = self.errors_of(*((each.model, each.feeds) for each in nodes))
        for (text, *_), error in zip(faults, errors, strict=True):
            self.assertIn(text, error)
