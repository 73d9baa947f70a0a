"""What the standard's node tests leave out: older opsets, large integers, sequences and loops."""

from onnx_case import OnnxCase, example, helper, model_of, np, onnx

node = helper.make_node
FLOAT, INT64, BOOL = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64, onnx.TensorProto.BOOL
RANDOM = np.random.default_rng(0)
X = RANDOM.standard_normal((3, 4, 5), np.float32)
WHOLE = RANDOM.integers(-9, 10, (3, 5, 7))
LARGEST = np.iinfo(np.int64).max


def single(operator, fed, fixed=(), opset=18, outputs=1, **attributes):
    """A model of one node, and its feeds. Its first inputs are fed, and the others initializers."""
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(fed)}
    constants = {f"c{i}": array for i, array in enumerate(fixed) if array is not None}
    inputs = [*feeds, *("" if array is None else f"c{i}" for i, array in enumerate(fixed))]
    names = [f"y{i}" for i in range(outputs)]
    nodes = [node(operator, inputs, names, **attributes)]
    return model_of(nodes, feeds, names, opset, constants), feeds


def numbered(cases):
    """Examples from (model, feeds), or from those and the outputs that they must give."""
    return [example(f"{case[0].graph.node[0].op_type}{i}", *case) for i, case in enumerate(cases)]


def exactly(wanted, operator, *inputs, **attributes):
    """Compares inside the model, since saved outputs hold integers only up to 2^24."""
    model, feeds = single(operator, *inputs, **attributes)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(wanted), "wanted"))
    model.graph.node.append(node("Equal", ["y0", "wanted"], ["same"]))
    model.graph.output[0].name = "same"
    return model, feeds, [np.ones(np.shape(wanted), bool)]


def body(nodes, inputs, outputs):
    values = [list(map(helper.make_empty_tensor_value_info, each)) for each in (inputs, outputs)]
    return helper.make_graph(nodes, "body", *values)


def softmax_of_rows(x):
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


class TensorOperatorsTest(OnnxCase):
    def test_attributes_that_later_became_inputs_are_read(self):
        cases = [single("Clip", [X], opset=10, min=-0.5, max=0.25)]
        cases += [single("Slice", [X], opset=9, starts=[1, -3], ends=[9, -1], axes=[0, 2])]
        for opset in 11, 12:
            cases += [
                single("Squeeze", [X[:1, :, :1]], opset=opset, axes=[-1]),
                single("Squeeze", [X[:1, :, :1]], opset=opset),
                single("Unsqueeze", [X], opset=opset, axes=[1, 4]),
                single("Split", [X], opset=opset, outputs=2, axis=-1, split=[1, 4]),
                single("Split", [X], opset=opset, outputs=2, axis=1),
                single("ReduceSum", [X], opset=opset, axes=[0, -1], keepdims=0),
            ]
        for name in "Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare":
            for opset, attributes in (11, {"axes": [1]}), (13, {}), (17, {"axes": [-1, 0]}):
                cases += [single(f"Reduce{name}", [abs(X)], opset=opset, **attributes)]
        self.check(numbered(cases))

    def test_softmax_joins_the_later_axes_before_opset_13(self):
        rows = X.reshape(3, 20)
        joined = softmax_of_rows(rows).reshape(X.shape)
        winners = (rows == rows.max(1, keepdims=True)).astype(np.float32).reshape(X.shape)
        cases = [
            (*single("Softmax", [X], opset=11), [joined]),
            (*single("LogSoftmax", [X], opset=12, axis=-2), [np.log(joined)]),
            (*single("Hardmax", [X], opset=11), [winners]),
            (*single("Softmax", [X], opset=12, axis=2), [softmax_of_rows(X)]),
            (*single("Softmax", [X], opset=13), [softmax_of_rows(X)]),
        ]
        self.check(numbered(cases))

    def test_integers_beyond_what_a_float_holds_stay_exact(self):
        a = WHOLE * 1_000_000_007 + 3
        b = np.array([7, -7, 3, -1_000_003, 16_777_217, 1, -2])
        close = WHOLE + 2**40
        bases, exponents = np.array([3, -7, -1, 1, 2, 2, -1]), np.array([33, 11, 99, -4, -1, 0, -3])
        cases = [
            exactly((a - np.fmod(a, b)) // b, "Div", [a, b]),
            exactly(a % b, "Mod", [a, b]),
            exactly(np.fmod(a, b), "Mod", [a, b], fmod=1),
            exactly(a ^ b, "BitwiseXor", [a, b]),
            exactly([3**33, -(7**11), -1, 1, 0, 1, -1], "Pow", [bases, exponents]),
            exactly((WHOLE + 5000) ** 3, "Pow", [WHOLE + 5000], [np.float32(3)]),
            exactly(a.sum((0, 2)), "ReduceSum", [a], [[0, 2]], keepdims=0),
            exactly(close.sum(1) // 5, "ReduceMean", [close], [[1]], keepdims=0),
            exactly(close.max(2), "ReduceMax", [close], [[2]], keepdims=0),
            exactly(close.min(1), "ReduceMin", [close], [[1]], keepdims=0),
            exactly((WHOLE + 90).prod(2), "ReduceProd", [WHOLE + 90], [[2]], keepdims=0),
            exactly(close.argmax(1), "ArgMax", [close], axis=1, keepdims=0),
            exactly(a.cumsum(1), "CumSum", [a], [1]),
            exactly(np.sort(close)[..., :3], "TopK", [close], [[3]], outputs=2, largest=0),
            exactly(close.clip(2**40 - 1, 2**40 + 1), "Clip", [close], [2**40 - 1, 2**40 + 1]),
        ]
        for model, _, _ in cases:
            del model.graph.output[1:]
        self.check(numbered(cases))
        (narrow,) = self.run_cases([self.case_of(*cases[0][:2])], precision="bf16")
        if narrow["status"] != "unsupported":
            self.check(numbered(cases), precision="bf16")

    def test_casts_go_between_reals_integers_and_booleans(self):
        sources = [3 * X.round(1), WHOLE, WHOLE > 0]
        cases = [single("Cast", [x], to=to) for x in sources for to in (FLOAT, INT64, BOOL)]
        cases += [single("CastLike", [3 * X, like]) for like in sources]
        self.check(numbered(cases))

    def test_a_model_with_no_inputs_runs(self):
        model, feeds = single("Range", [], [2, -4, -2])
        self.assertEqual(self.outputs_of(model, feeds)["y0"].tolist(), [2, 0, -2])

    def test_an_infinite_output_diverges_unless_it_is_allowed(self):
        model, feeds = single("Where", [X > 0], [np.float32(-np.inf), np.float32(0)])
        cases = [self.case_of(model, feeds, finite_outputs=finite) for finite in (True, False)]
        strict, allowed = self.run_cases(cases)
        self.assertEqual(strict["status"], "diverged")
        self.assertEqual((allowed["status"], allowed["verified"]), ("ok", True))
        np.testing.assert_array_equal(self.arrays_of(allowed)["y0"], np.where(X > 0, -np.inf, 0))

    def test_special_cases_of_functions_mean_the_same(self):
        powers = [np.float32(each) for each in (1, 2, 3, 4, -1, -2, 0, 17)]
        cases = [single("Pow", [X], [each]) for each in powers]
        cases += [single("Pow", [abs(X)], [np.float32([[[[each]]]])]) for each in (0.5, -0.5, 1.5)]
        bounds = [(0, 6), (0, np.inf), (0, 1), (None, 0), (-np.inf, None), (2, -2)]
        for each in bounds:
            cases += [single("Clip", [4 * X], [None if b is None else np.float32(b) for b in each])]
        cases += [
            single("HardSigmoid", [4 * X], alpha=1 / 6),
            single("LeakyRelu", [X], alpha=-0.5),
            single("Elu", [X], alpha=-0.5),
            single("Celu", [X]),
            single("Celu", [X], alpha=-2.0),
            single("Relu", [WHOLE]),
            single("Sign", [WHOLE]),
            single("Mod", [8 * X, X[::-1]], fmod=1),
            single("BitwiseAnd", [X > 0, X[0] > 0]),
            single("Where", [X > 0, X[0] > 0, X[1] > 0]),
        ]
        self.check(numbered(cases), atol=1e-6)

    def test_slices_and_known_indices_pick_the_right_rows(self):
        lists = [2, -1, [0, 2, 4], [[1, 1], [1, 1]], [4, 3, 2], [[0, 3], [-2, 1]], np.zeros(0, int)]
        cases = [(*single("Gather", [X], [each], axis=2), [X.take(each, 2)]) for each in lists]
        spans = [
            (1, LARGEST, 2),
            (-1, -LARGEST - 1, -1),
            (LARGEST, 0, -3),
            (1, 3, -1),
            (0, 4, LARGEST),
        ]
        cases += [single("Slice", [X], [[a], [b], [-1], [step]]) for a, b, step in spans]
        pairs = RANDOM.integers(-3, 3, (3, 2, 6, 2))
        places = RANDOM.integers(0, 4, (2, 6, 5))
        updates = RANDOM.standard_normal(places.shape, np.float32)
        cases += [
            single("GatherND", [X > 0], [pairs]),
            single("GatherND", [X, pairs[:, 0]], batch_dims=1),
            (
                *single("GatherElements", [X, places], axis=1),
                [np.take_along_axis(X[:2], places, 1)],
            ),
            single("ScatterElements", [X, places, updates], axis=1, reduction="add"),
            single("ScatterND", [WHOLE > 0, np.array([[2, 1], [0, 4]]), WHOLE[0, :2] < 0]),
            single("Tile", [X[:, :1]], [[1, 3, 2]]),
        ]
        for exclusive in 0, 1:
            cases += [single("CumSum", [X], [0], exclusive=exclusive, reverse=r) for r in (0, 1)]
        self.check(numbered(cases), atol=1e-6)

    def test_sequences_are_taken_apart_and_joined(self):
        nodes = [
            node("SplitToSequence", ["x"], ["rows"], axis=1, keepdims=0),
            node("SequenceAt", ["rows", "last"], ["picked"]),
            node("SequenceErase", ["rows", "one"], ["fewer"]),
            node("SequenceInsert", ["fewer", "picked", "one"], ["changed"]),
            node("ConcatFromSequence", ["changed"], ["stacked"], axis=-1, new_axis=1),
            node("SplitToSequence", ["x", "two"], ["pairs"], axis=2),
            node("SequenceErase", ["pairs"], ["whole"]),
            node("ConcatFromSequence", ["whole"], ["joined"], axis=0),
            node("SequenceLength", ["pairs"], ["length"]),
            node("SequenceConstruct", ["x", "joined"], ["both"]),
            node("SequenceAt", ["both", "one"], ["second"]),
        ]
        outputs, constants = ["stacked", "second", "length"], {"last": -1, "one": 1, "two": 2}
        model = model_of(nodes, {"x": X}, outputs, constants=constants)
        wanted = [X[:, [0, 3, 2, 3]].transpose(0, 2, 1), np.vstack([X[..., :2], X[..., 2:4]]), 3]
        self.check([example("sequences", model, {"x": X}, wanted)])

    def test_branches_and_loops_are_unrolled(self):
        branches = {
            "then_branch": body([node("Neg", ["x0"], ["a"])], [], ["a"]),
            "else_branch": body([node("Exp", ["x0"], ["b"])], [], ["b"]),
        }
        cases = []
        for truth in np.array(True), np.array(False):
            for fed, fixed in ([X, truth], []), ([X], [truth]):
                cases.append(single("If", fed, fixed, **branches))
                del cases[-1][0].graph.node[0].input[0]

        steps = [node("Add", ["sum", "x"], ["next"]), node("Less", ["i", "two"], ["more"])]
        steps.append(node("SequenceInsert", ["list", "next"], ["longer"]))
        loop = body(steps, ["i", "on", "sum", "list"], ["more", "next", "longer", "sum"])
        for limit, condition, count in (5, "yes", 3), (2, "yes", 2), (5, "", 5), (0, "yes", 0):
            nodes = [
                node("SequenceEmpty", [], ["none"]),
                node("Loop", ["limit", condition, "x", "none"], ["y", "all", "sums"], body=loop),
                node("SequenceLength", ["all"], ["count"]),
            ]
            constants = {"limit": limit, "yes": True, "two": 2}
            model = model_of(nodes, {"x": X}, ["y", "sums", "count"], constants=constants)
            sums = np.arange(1, count + 1, dtype=np.float32).reshape(-1, 1, 1, 1) * X
            cases.append((model, {"x": X}, [(count + 1) * X, sums, count]))

        scan = body([node("Add", ["sum", "row"], ["next"])], ["sum", "row"], ["next", "next"])
        ways = {"scan_input_axes": [1], "scan_input_directions": [1], "num_scan_inputs": 1}
        ways |= {"scan_output_axes": [-2], "scan_output_directions": [1]}
        sums = X[:, ::-1].cumsum(1)[:, ::-1]
        scanned = single("Scan", [0 * X[:, 0], X], outputs=2, body=scan, **ways)
        self.check(numbered([*cases, (*scanned, [X.sum(1), sums])]), atol=1e-6)

    def test_what_does_not_fit_is_refused_with_its_cause(self):
        beyond = np.full((3, 4, 1), 5)
        endless = node("Loop", ["", "", "x"], ["y"], body=body([], ["i", "on", "a"], ["on", "a"]))
        causes = {
            "the index 5 is out of range for 5 rows": [
                single("Gather", [X], [[5]], axis=2),
                single("Gather", [X, np.array([5])], axis=2),
                # As a row-major place it would be the next row's first element.
                single("GatherElements", [X, beyond[:1, :1]], axis=2),
                single("ScatterElements", [X, beyond, X[..., :1]], axis=2),
                single("GatherND", [X, np.array([[0, 0, 5]])]),
            ],
            "depends on the values of the model's inputs": [
                single("Reshape", [X, np.array([4, 15])]),
                single("NonZero", [X]),
            ],
            "cannot take the shape [7, -1]": [single("Reshape", [X], [[7, -1]])],
            "its axis 0 is 3 long, not 1": [single("Squeeze", [X], [[0]])],
            "it names axis 2 twice": [single("ReduceSum", [X], [[2, -1]])],
            "must add up to the 3 of axis 0": [single("Split", [X], [[1, 1]], outputs=2)],
            "steps may not be 0": [single("Slice", [X], [[0], [1], [0], [0]])],
            "cannot pick 6 of 5 values": [single("TopK", [X], [[6]], outputs=2)],
            "and the limit is 16777216": [single("OneHot", [WHOLE], [2**25, [0, 1]])],
            "would never end": [(model_of([endless], {"x": X}, ["y"]), {"x": X})],
        }
        wanted = [cause for cause, cases in causes.items() for _ in cases]
        found = self.errors_of(*(case for cases in causes.values() for case in cases))
        for cause, error in zip(wanted, found, strict=True):
            self.assertIn(cause, error)
