"""Builds small ONNX models, and runs them through the program."""

import sys
from dataclasses import dataclass
from pathlib import Path

try:
    import numpy as np
    import onnx
    from onnx import helper, numpy_helper
    from onnx.reference import ReferenceEvaluator
except ImportError:
    print("SKIPPED: this Python has no onnx")
    sys.exit(77)

sys.path.append(str(Path(__file__).resolve().parent.parent / "transformers"))
import transformer_case


@dataclass
class Example:
    """A model, the arrays that a dataset feeds it, and the outputs that it must give."""

    name: str
    model: onnx.ModelProto
    feeds: dict
    expected: dict


def declared(name, array):
    kind = helper.np_dtype_to_tensor_dtype(array.dtype)
    return helper.make_tensor_value_info(name, kind, array.shape)


def model_of(nodes, feeds, outputs, opset=18, constants=None):
    """`feeds` and `constants` map names to arrays, and become its inputs and initializers."""
    graph = helper.make_graph(
        nodes,
        "graph",
        [declared(name, array) for name, array in feeds.items()],
        [helper.make_empty_tensor_value_info(name) for name in outputs],
        [numpy_helper.from_array(np.asarray(a), name) for name, a in (constants or {}).items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def example(name, model, feeds, expected=None):
    """Unless the outputs are given, they are those of ONNX's reference implementation."""
    names = [output.name for output in model.graph.output]
    arrays = ReferenceEvaluator(model).run(None, feeds) if expected is None else expected
    return Example(name, model, feeds, dict(zip(names, map(np.asarray, arrays), strict=True)))


def opset_of(model):
    return next((each.version for each in model.opset_import if not each.domain), 0)


def graphs_in(graph):
    """The graph, and all that lie within its nodes."""
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from graphs_in(attribute.g)


def prefixed(graph, prefix):
    copy = onnx.GraphProto()
    copy.CopyFrom(graph)
    for each in graphs_in(copy):
        for named in [*each.input, *each.output, *each.initializer, *each.value_info]:
            named.name = prefix + named.name
        for node in each.node:
            for names in node.input, node.output:
                names[:] = [name and prefix + name for name in names]
    return copy


def side_by_side(examples):
    """One example that holds all of these, which have one opset. No file can hold an output with no
    elements, so the model gives the shape of each of those as well."""
    whole = model_of([], {}, [], opset_of(examples[0].model))
    feeds, expected = {}, {}
    for each in examples:
        whole.graph.MergeFrom(prefixed(each.model.graph, f"{each.name}/"))
        feeds |= {f"{each.name}/{name}": array for name, array in each.feeds.items()}
        for output, array in each.expected.items():
            name = f"{each.name}/{output}"
            if array.size > 0:
                expected[name] = array
                continue
            whole.graph.node.append(helper.make_node("Shape", [name], [f"{name}/shape"]))
            whole.graph.output.append(helper.make_empty_tensor_value_info(f"{name}/shape"))
            expected[f"{name}/shape"] = np.array(array.shape)
    return Example(", ".join(each.name for each in examples), whole, feeds, expected)


def difference(found, wanted, rtol, atol):
    if found.shape != wanted.shape:
        return f"has the shape {found.shape}, not {wanted.shape}"
    if (found.dtype.kind == "f") != (wanted.dtype.kind == "f"):
        return f"is of {found.dtype}, not {wanted.dtype}"
    wrong = ~np.isclose(found, wanted.astype(np.float64), rtol, atol, equal_nan=True)
    if wrong.any():
        return f"has {found[wrong][0]} for {wanted[wrong][0]}, and {wrong.sum() - 1} more errors"
    return None


class OnnxCase(transformer_case.TransformerCase):
    def file_of(self, model):
        path = next(self.names).with_suffix(".onnx")
        onnx.save(model, path)
        return path

    def case_of(self, model, feeds, **options):
        """A case of an experiment, whose dataset has one sample: the whole of each feed."""
        case = {
            "model": {"type": "onnx", "path": str(self.file_of(model))} | options,
            "batch_size": 1,
            "outputs": {"save": "outputs.safetensors"},
        }
        fields = {name: ([1, *a.shape], a.ravel().tolist()) for name, a in feeds.items()}
        return case | ({"dataset": self.dataset(**fields)} if fields else {})

    def arrays_of(self, result):
        saved = self.saved(result, "outputs").items()
        return {name: np.array(values).reshape(shape) for name, (shape, values) in saved}

    def outputs_of(self, model, feeds, **keys):
        """The outputs of a model that must run and be verified."""
        (result,) = self.run_well([self.case_of(model, feeds)], **keys)
        return self.arrays_of(result)

    def errors_of(self, *models_and_feeds):
        """The message for each of these, none of which may run."""
        results = self.run_cases([self.case_of(*each) for each in models_and_feeds])
        for result in results:
            self.assertIn(result["status"], ["failed", "unsupported", "oom"], result["id"])
        return [result["error"] for result in results]

    def failures_of(self, examples, rtol=1e-3, atol=1e-7, **keys):
        """A line for each example that fails, by default at the standard's tolerances. Those of
        one opset run as one model, which is cut up only to find those that stop it."""
        opsets = sorted({opset_of(each.model) for each in examples})
        groups = [[each for each in examples if opset_of(each.model) == n] for n in opsets]
        failures = []
        while groups:
            joined = [side_by_side(group) for group in groups]
            cases = [self.case_of(each.model, each.feeds, finite_outputs=False) for each in joined]
            results = self.run_cases(cases, **keys)
            halves = []
            for group, whole, result in zip(groups, joined, results, strict=True):
                if result["status"] == "ok" and result["verified"]:
                    found = self.arrays_of(result)
                    for name, wanted in whole.expected.items():
                        if text := difference(found[name], wanted, rtol, atol):
                            failures.append(f"{name} {text}")
                    continue
                error = result["error"] or str(result["verification"])
                named = [each.name for each in group if f"'{each.name}/" in error]
                if len(group) == 1 or named:
                    culprits = named or [group[0].name]
                    failures.append(f"{', '.join(culprits)}: {error}")
                    halves.append([each for each in group if each.name not in culprits])
                else:
                    halves += [group[: len(group) // 2], group[len(group) // 2 :]]
            groups = [group for group in halves if group]
        return failures

    def check(self, examples, **keys):
        self.assertEqual(len({each.name for each in examples}), len(examples))
        failures = self.failures_of(examples, **keys)
        self.assertEqual(len(failures), 0, "\n" + "\n".join(failures))
