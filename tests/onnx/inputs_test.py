"""How a model's inputs meet the batch, the dataset and the option `dimensions`."""

from onnx_case import OnnxCase, helper, model_of, np, onnx

node = helper.make_node
FLOAT, INT64 = onnx.TensorProto.FLOAT, onnx.TensorProto.INT64
TABLE = np.arange(21, dtype=np.float32).reshape(7, 3)


def declaring(nodes, outputs, constants=None, **inputs):
    model = model_of(nodes, {}, outputs, constants=constants)
    for name, (kind, shape) in inputs.items():
        model.graph.input.append(helper.make_tensor_value_info(name, kind, shape))
    return model


def negating(shape):
    return declaring([node("Neg", ["pixels"], ["y"])], ["y"], pixels=(FLOAT, shape))


def masked_lookup(mask_shape=("batch", "tokens")):
    nodes = [
        node("Gather", ["table", "ids"], ["rows"]),
        node("Cast", ["attention_mask"], ["kept"], to=FLOAT),
        node("Unsqueeze", ["kept", "last"], ["gate"]),
        node("Mul", ["rows", "gate"], ["y"]),
    ]
    inputs = {"ids": (INT64, ["batch", "tokens"]), "attention_mask": (INT64, mask_shape)}
    return declaring(nodes, ["y"], {"table": TABLE, "last": np.array([-1])}, **inputs)


class Inputs(OnnxCase):
    def case(self, model, batch_size=2, options=None, **arrays):
        case = self.case_of(model, {}, **options or {}) | {"batch_size": batch_size}
        fields = {name: (list(a.shape), a.ravel().tolist()) for name, a in arrays.items()}
        return case | ({"dataset": self.dataset(**fields)} if fields else {})

    def test_open_dimensions_come_from_the_option_or_are_the_usual_ones(self):
        past = declaring(
            [node("Concat", ["past", "now"], ["all"], axis=1), node("Add", ["all", "bias"], ["y"])],
            ["y"],
            now=(FLOAT, ["batch", "seq"]),
            past=(FLOAT, ["batch", "past_seq"]),
            bias=(FLOAT, ["batch", "past_seq + seq"]),
        )
        rows = [
            (masked_lookup(), "", (2, 128, 3)),
            (masked_lookup(("other", "tokens")), "tokens=5", (2, 5, 3)),
            (negating(["N", "C", "H", "W"]), " H: 6 , ", (2, 3, 6, 224)),
            (negating([None, None, None, 3]), "pixels:2=4", (2, 224, 4, 3)),
            (negating(["steps", "batch_size", 4]), "steps=1e1", (10, 2, 4)),
            (past, "seq=3", (2, 3)),
            (past, "seq=3, past_seq=4", (2, 7)),
        ]
        cases = [self.case(model, options={"dimensions": text}) for model, text, _ in rows]
        results = self.run_well(cases)
        for result, (_, _, shape) in zip(results, rows, strict=True):
            self.assertEqual(self.arrays_of(result)["y"].shape, shape)
        self.assertIn("the model's open dimensions are tokens=128", results[0]["notes"])
        self.assertGreater(results[0]["metrics"]["tokens_per_second"], 0)
        # Every row of the table is looked up, and the mask hides none.
        self.assertEqual(set(self.arrays_of(results[0])["y"].ravel()), set(TABLE.ravel()))

    def test_time_is_not_taken_for_the_batch_and_a_fixed_batch_is_noted(self):
        weights = {"w": np.ones((1, 4, 3), np.float32), "r": np.ones((1, 4, 4), np.float32)}
        layer = node("RNN", ["x", "w", "r", "", "", "h"], ["y"], hidden_size=4)
        first = {"h": (FLOAT, [1, 2, 4])}
        lookup = [node("Gather", ["table", "ids"], ["x"]), layer]
        table = weights | {"table": TABLE}
        rows = [
            (declaring([layer], "y", weights, x=(FLOAT, [5, 2, 3]), **first), (5, 1, 2, 4)),
            (declaring(lookup, "y", table, ids=(INT64, ["T", "N"]), **first), (128, 1, 2, 4)),
            (negating(["seq", "N", 4]), (128, 2, 4)),
        ]
        results = self.run_well([self.case(model) for model, _ in rows])
        for result, (_, shape) in zip(results, rows, strict=True):
            self.assertEqual(self.arrays_of(result)["y"].shape, shape)
        self.assertRegex(str(results[0]["notes"]), "axis 1 of the input 'x'.* as 2 samples")

    def test_a_dataset_gives_the_fields_and_their_lengths(self):
        ids, mask = np.array([[6, 0, 2], [1, 1, 5]]), np.array([[1, 1, 0], [1, 0, 1]])
        values = np.arange(24.0).reshape(2, 3, 4)
        scaled = declaring(
            [node("Mul", ["x", "gains"], ["y"])], "y", x=(FLOAT, ["N", 3, 4]), gains=(FLOAT, [4])
        )
        rows = [
            (
                self.case(masked_lookup(), ids=ids, attention_mask=mask),
                TABLE[ids] * mask[..., None],
            ),
            (self.case(negating(["N", "H", 4]), input=values), -values),
            (self.case(negating(["N", 12]), pixels=values), -values.reshape(2, 12)),
            (self.case(negating(None), pixels=values), -values),
            (self.case(negating([3, "batch", 4]), pixels=values), -values.transpose(1, 0, 2)),
            (self.case(scaled, x=values, gains=values[:, 1]), values * values[0, 1]),
        ]
        for result, (_, wanted) in zip(self.run_well([c for c, _ in rows]), rows, strict=True):
            np.testing.assert_array_equal(self.arrays_of(result)["y"], wanted)

    def test_inputs_that_do_not_fit_are_refused(self):
        ids, values = np.array([[6, 0, 2], [1, 1, 5]]), np.ones((2, 3, 4))

        def lookup(text="", **arrays):
            return self.case(masked_lookup(), options={"dimensions": text}, **arrays)

        rows = [
            (self.case(negating([1, 3, 4])), "fixes its batch at 1, not 2.*dynamic batch"),
            (self.case(negating(["N", 4, 3]), input=values), r"\[N, 4, 3\].*gives \[2, 3, 4\]"),
            (self.case(negating(["N", 5]), input=values), r"\[N, 5\].*samples are \[3, 4\]"),
            (self.case(negating([])), "batch_size must be 1"),
            (lookup(input=ids, attention_mask=ids), "no field 'ids'"),
            (lookup(ids=ids, attention_mask=ids[:, :2]), "'tokens' the length 2.* has 3"),
            (lookup("tokens=4", ids=ids, attention_mask=ids), "'tokens' the length 3.* has 4"),
            (lookup(ids=ids + 1, attention_mask=ids), "ids.*7"),
            (lookup("token=4"), "did you mean 'tokens'"),
            (lookup("batch=4"), "set batch_size"),
            (lookup("tokens"), "must be like"),
            (lookup("tokens=1, tokens=2"), "'tokens' twice"),
        ]
        for result, (_, pattern) in zip(self.run_cases([c for c, _ in rows]), rows, strict=True):
            with self.subTest(pattern):
                self.assertEqual(result["status"], "failed")
                self.assertRegex(result["error"], pattern)
