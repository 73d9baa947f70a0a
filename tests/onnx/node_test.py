"""The ONNX standard's node tests, and what docs/reference/onnx.md says of them."""

import re
from collections import Counter
from pathlib import Path

from onnx_case import Example, OnnxCase, graphs_in, helper, model_of, numpy_helper, onnx, opset_of

CASES = Path(onnx.__file__).parent / "backend/test/data/node"
PAGE = Path(__file__).resolve().parents[2] / "docs/reference/onnx.md"
OLDEST = 11
OLDEST_READ = 7
TYPES = {getattr(onnx.TensorProto, name) for name in ["FLOAT", "INT64", "INT32", "BOOL"]}

# The inputs that decide a shape or the course of a loop. A test's own inputs that reach one of
# these become initializers, and all others are fed as the model runs.
SHAPE_INPUTS = {
    "AffineGrid": [1],
    "CenterCropPad": [1],
    "Col2Im": [1, 2],
    "Compress": [1],
    "ConstantOfShape": [0],
    "CumSum": [1],
    "Dropout": [1, 2],
    "Expand": [1],
    "Loop": [0, 1],
    "MaxUnpool": [2],
    "NonZero": [0],
    "OneHot": [1],
    "Pad": [1, 3],
    "Range": [0, 1, 2],
    "Reshape": [1],
    "Resize": [1, 2, 3],
    "Slice": [1, 2, 3, 4],
    "Split": [1],
    "Squeeze": [1],
    "Tile": [1],
    "TopK": [1],
    "Unsqueeze": [1],
    "Upsample": [1],
}


def nodes_of(model):
    return [node for graph in graphs_in(model.graph) for node in graph.node]


def signature_of(operator, opset):
    schema = onnx.defs.get_schema(operator, opset)
    return set(schema.attributes), [each.name for each in [*schema.inputs, *schema.outputs]]


def arrays_in(folder, kind, values):
    files = (folder / f"test_data_set_0/{kind}_{i}.pb" for i in range(len(values)))
    arrays = (numpy_helper.to_array(onnx.load_tensor(file)) for file in files)
    return dict(zip((value.name for value in values), arrays, strict=True))


def drops_at_random(folder, model):
    given = arrays_in(folder, "input", model.graph.input)
    return any(
        node.op_type == "Dropout" and len(node.input) == 3 and all(map(given.get, node.input[1:]))
        for node in model.graph.node
    )


def caps_after_masking(node):
    """Before 1.22 the standard capped masked scores, which let a query see hidden keys. The
    numbers of the stages that Attention can output changed with that order."""
    is_old = tuple(map(int, onnx.__version__.split(".")[:2])) < (1, 22)
    given = {attribute.name: attribute.i for attribute in node.attribute}
    shows_order = "softcap" in given or given.get("qk_matmul_output_mode") == 1
    return is_old and shows_order and any(node.input[3:4])


def reason_to_leave_out(folder, model, claimed):
    """As the page words it, or None."""
    nodes, opset = nodes_of(model), opset_of(model)
    if any(node.domain or node.op_type not in claimed for node in nodes):
        return "an operator that is not supported"
    values = [*model.graph.input, *model.graph.output]
    if any(value.type.tensor_type.elem_type not in TYPES for value in values):
        return "an input or output of another type"
    nearest = max(opset, OLDEST)
    if any(signature_of(n.op_type, opset) != signature_of(n.op_type, nearest) for n in nodes):
        return "attributes or inputs that the operator had only before opset 11"
    if drops_at_random(folder, model):
        return "a dropout mask from NumPy's random numbers"
    if any(map(caps_after_masking, nodes)):
        return "Attention's mask before its soft cap, an order that ONNX 1.22 corrected"
    return None


def add_names_behind_shapes(graph, names):
    for node in reversed(graph.node):
        places = [1] if node.op_type.startswith("Reduce") else SHAPE_INPUTS.get(node.op_type, [])
        gives_shape = names & set(node.output) and node.op_type not in ["Shape", "Size"]
        if gives_shape:
            places = [0] if node.op_type == "CastLike" else range(len(node.input))
        names |= {node.input[i] for i in places if i < len(node.input)} - {""}
        for body in (attribute.g for attribute in node.attribute if attribute.HasField("g")):
            names |= {output.name for output in body.output if gives_shape}
            add_names_behind_shapes(body, names)


def example_of(folder, model):
    graph, fixed = model.graph, set()
    add_names_behind_shapes(graph, fixed)
    feeds = arrays_in(folder, "input", graph.input)
    for value in list(graph.input):
        if value.name in fixed or feeds[value.name].size == 0:
            graph.initializer.append(numpy_helper.from_array(feeds.pop(value.name), value.name))
            graph.input.remove(value)
    # `Not` has had one version, and its tests name opset 1.
    model.opset_import[0].version = max(opset_of(model), OLDEST_READ)
    return Example(folder.name, model, feeds, arrays_in(folder, "output", graph.output))


def number(text):
    return int(text.replace(",", ""))


class NodeTest(OnnxCase):
    def supported_operators(self):
        names = {each.name for each in onnx.defs.get_all_schemas() if not each.domain}
        nodes = [helper.make_node(name, [], [name]) for name in sorted(names)]
        done = self.call("describe", self.file_of(model_of(nodes, {}, sorted(names))))
        _, heading, missing = done.stdout.partition("Unsupported operators")
        self.assertTrue(heading, done.stdout + done.stderr)
        return names - set(re.findall(r"\w+", missing))

    def sorted_cases(self):
        """The examples that must pass, and the number left out for each reason."""
        claimed, examples, left_out = self.supported_operators(), [], Counter()
        for folder in sorted(CASES.iterdir()):
            model = onnx.load(folder / "model.onnx")
            if reason := reason_to_leave_out(folder, model, claimed):
                left_out[reason] += 1
            else:
                examples.append(example_of(folder, model))
        return examples, left_out

    def test_every_node_test_of_the_supported_operators_passes(self):
        examples, _ = self.sorted_cases()
        self.assertGreater(len(examples), 1000)
        self.check(examples)

    def test_the_reference_lists_the_supported_operators(self):
        table = PAGE.read_text().partition("## Operators")[2].partition("\n## ")[0]
        listed = re.findall(r"`(\w+)`", "".join(re.findall(r"^\|.*", table, re.MULTILINE)))
        self.assertEqual(sorted(listed), sorted(self.supported_operators()))
        self.assertIn(f"These {len(listed)} operators", table)

    def test_the_reference_counts_the_node_tests(self):
        page = PAGE.read_text()
        passed, total, version = re.search(r"([\d,]+) of the ([\d,]+) .* ONNX (\S+)", page).groups()
        self.require(onnx.__version__.startswith(version), f"the counts are for onnx {version}")
        examples, left_out = self.sorted_cases()
        rows = re.findall(r"^\| (.+) \| ([\d,]+) \|$", page, re.MULTILINE)
        self.assertEqual({reason: number(count) for reason, count in rows}, dict(left_out))
        self.assertEqual(number(passed), len(examples))
        self.assertEqual(number(total), len(examples) + left_out.total())
