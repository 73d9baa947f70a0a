"""The forms that a file may take, and what is refused with its cause."""

import json
import subprocess

from onnx_case import OnnxCase, example, helper, model_of, np, numpy_helper, onnx
from transformer_case import PLUGBENCH

node = helper.make_node
X = {"x": np.linspace(-1, 1, 80, dtype=np.float32).reshape(2, 40)}
WEIGHT = np.random.default_rng(0).normal(size=(40, 30)).astype(np.float32)
LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 548105171\n"


def product():
    return model_of([node("MatMul", ["x", "w"], ["y"])], X, ["y"], constants={"w": WEIGHT})


def with_data_file(location, **entries):
    model = product()
    (weight,) = model.graph.initializer
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    for key, value in ({"location": location} | entries).items():
        weight.external_data.add(key=key, value=str(value))
    return model


def integers(*values):
    return np.array(values, np.int64)


class Files(OnnxCase):
    def write(self, name, content):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.SerializeToString())
        return path

    def outputs_of_files(self, paths):
        case = self.case_of(product(), X)
        cases = [case | {"model": {"type": "onnx", "path": str(path)}} for path in paths]
        return [self.arrays_of(result) for result in self.run_well(cases)]

    def assert_refused(self, rows):
        """Each row is a file or its content, and a pattern for the message. Memory is capped."""
        paths = [
            each if hasattr(each, "suffix") else self.write(f"bad/{index}.onnx", each)
            for index, (each, _) in enumerate(rows)
        ]
        cases = [
            {"label": f"case{index}", "model": {"type": "onnx", "path": str(path)}}
            for index, path in enumerate(paths)
        ]
        file = self.write("refused.yaml", json.dumps({"device": "cpu", "cases": cases}).encode())
        done = subprocess.run(
            ["prlimit", f"--as={2**31}", PLUGBENCH, "run", file, "--dry-run"],
            env={"HOME": str(self.home)},
            capture_output=True,
            text=True,
        )
        self.assertEqual(done.returncode, 3, done.stdout + done.stderr)
        for index, (_, pattern) in enumerate(rows):
            with self.subTest(pattern):
                self.assertRegex(done.stdout, f"case{index}: (failed|oom|unsupported): .*{pattern}")

    def test_weights_are_read_wherever_the_file_keeps_them(self):
        self.write("beside/weights/all.bin", bytes(64) + WEIGHT.tobytes())
        paths = [
            self.write("inline.onnx", product()),
            self.write("beside/m.onnx", with_data_file("weights/all.bin", offset=64, length=4800)),
        ]
        # As in a hub's cache.
        (self.home / "snapshot").mkdir()
        for name, content in [("m.onnx", with_data_file("m.data")), ("m.data", WEIGHT.tobytes())]:
            (self.home / "snapshot" / name).symlink_to(self.write(f"blobs/{name}.blob", content))
        paths.append(self.home / "snapshot/m.onnx")
        for kind in onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE:
            typed = product()
            typed.graph.initializer[0].CopyFrom(helper.make_tensor("w", kind, (40, 30), WEIGHT))
            paths.append(self.write(f"typed {kind} é.onnx", typed))
        for outputs in self.outputs_of_files(paths):
            np.testing.assert_allclose(outputs["y"], X["x"] @ WEIGHT, atol=1e-5)

    def test_the_data_file_of_a_constant_is_part_of_the_fingerprint(self):
        model = with_data_file("w.bin")
        model.graph.node.insert(0, node("Constant", [], ["w"], value=model.graph.initializer.pop()))
        case = self.case_of(model, X)

        def fingerprint(weight):
            self.write("w.bin", weight.tobytes())
            return self.run_well([case])[0]["data"]["fingerprints"]["model.path"]

        self.assertNotEqual(fingerprint(WEIGHT), fingerprint(-WEIGHT))

    def test_weights_that_start_alike_are_not_mistaken_for_one_another(self):
        weights = {name: np.zeros((40, 30), np.float32) for name in "abc"}
        weights["b"][-1] = 1
        nodes = [node("MatMul", ["x", name], [name.upper()]) for name in weights]
        self.check([example("alike", model_of(nodes, X, "ABC", constants=weights), X)])

    def test_a_file_of_16_bit_tensors_runs_with_a_note(self):
        halves = WEIGHT.astype(np.float16)
        raw, typed = product(), product()
        raw.graph.initializer[0].CopyFrom(numpy_helper.from_array(halves, "w"))
        typed.graph.initializer[0].CopyFrom(
            helper.make_tensor("w", onnx.TensorProto.FLOAT16, (40, 30), halves)
        )
        for result in self.run_well([self.case_of(raw, X), self.case_of(typed, X)]):
            np.testing.assert_allclose(self.arrays_of(result)["y"], X["x"] @ halves, atol=1e-5)
            self.assertIn("tensors of float16", " ".join(result["notes"]))

    def test_a_weight_that_holds_a_nan_is_refused_though_a_relu_could_hide_it(self):
        feeds, weight = {"x": np.ones((1, 16, 4, 4), np.float32)}, np.ones((16, 16, 1, 1), "f")
        weight[5, 3] = np.nan
        nodes = [node("Conv", "xw", "c"), node("Relu", "c", "y")]
        (error,) = self.errors_of((model_of(nodes, feeds, "y", constants={"w": weight}), feeds))
        self.assertRegex(error, "weight 'w'.* holds a NaN")

    def test_nodes_may_be_out_of_order_unneeded_or_calls_of_functions(self):
        leaky = node("LeakyRelu", ["a"], ["b"])
        leaky.attribute.add(name="alpha", type=onnx.AttributeProto.FLOAT, ref_attr_name="slope")
        nodes = [
            node("Twice", ["h"], ["y"], domain="own", slope=0.5),
            node("NoSuchOperator", ["x"], ["unused"]),
            node("Twice", ["p"], ["h"], domain="own"),
            node("MatMul", ["x", "w"], ["p"]),
        ]
        model = model_of(nodes, X, ["y", "y"], constants={"w": WEIGHT})
        # Old files list their initializers among the inputs.
        model.graph.input.append(helper.make_tensor_value_info("w", 1, WEIGHT.shape))
        body = [leaky, node("Add", ["b", "b"], ["c"])]
        defaults = [helper.make_attribute("slope", 0.25)]
        model.functions.append(
            helper.make_function("own", "Twice", "a", "c", body, model.opset_import, [], defaults)
        )
        wanted = X["x"] @ WEIGHT
        wanted *= np.where(wanted < 0, 0.5, 4)
        np.testing.assert_allclose(self.outputs_of(model, X)["y"], wanted, atol=1e-4)

    def test_what_is_no_whole_onnx_file_is_refused(self):
        whole = product().SerializeToString()
        self.assert_refused(
            [
                (b"", "it is empty"),
                (whole[: len(whole) // 2], "cut short"),
                (whole[:-2], "cut short"),
                (whole[:2], "cut short"),
                (LFS_POINTER, "Git LFS pointer.*git lfs pull"),
                (b"PK\x03\x04" + bytes(99), "PyTorch checkpoint"),
                (b"<!DOCTYPE html><html>", "web page"),
                (b"model: fcn5\n", "not an ONNX file"),
                (self.home / "absent.onnx", "absent.onnx.*No such file"),
            ]
        )

    def test_a_data_file_must_be_whole_and_inside_the_folder(self):
        outside = self.write("outside.bin", WEIGHT.tobytes())
        self.write("bad/short.bin", WEIGHT.tobytes()[:-1])
        self.write("bad/pointer.bin", LFS_POINTER)
        (self.home / "bad/link.bin").symlink_to(outside)
        (self.home / "bad/up").symlink_to(self.home)
        self.assert_refused(
            [
                (with_data_file("absent.bin"), "'w'.*'absent.bin' is missing"),
                (with_data_file("../outside.bin"), "outside the model's folder"),
                (with_data_file("a/../../outside.bin"), "outside the model's folder"),
                (with_data_file(outside), "outside the model's folder"),
                (with_data_file("link.bin"), "link to a file outside"),
                (with_data_file("up/outside.bin"), "link to a file outside"),
                (with_data_file("."), "not a regular file"),
                (with_data_file("short.bin"), "'short.bin' is cut short"),
                (with_data_file("short.bin", offset=2**63 - 1), "cut short"),
                (with_data_file("short.bin", offset=-8), "offset of its data is '-8'"),
                (with_data_file("short.bin", length=16), "length is 16 bytes"),
                (with_data_file("pointer.bin"), "Git LFS pointer"),
            ]
        )

    def test_a_graph_that_makes_no_sense_is_refused(self):
        def graph(*nodes, opset=18, **constants):
            return model_of(nodes, X, ["y"], opset, constants)

        cycle = [node("Add", ["x", "y"], ["a"], "first"), node("Relu", ["a"], ["y"])]
        endless = graph(node("Self", ["x"], ["y"], domain="own"))
        body = [node("Self", ["a"], ["b"], domain="own")]
        endless.functions.append(helper.make_function("own", "Self", "a", "b", body, []))
        strange = [node("Foo", ["x"], ["a"]), node("Foo", ["a"], ["b"])]
        strange.append(node("Relu", ["b"], ["y"], domain="com.example"))
        by_data = [node("ArgMax", ["x"], ["s"], axis=1, keepdims=0), node("Reshape", "xs", "y")]
        self.assert_refused(
            [
                (graph(*cycle), "cycle: the node 'first'"),
                (endless, "nest over 32 deep"),
                (graph(node("Relu", ["z"], ["y"])), "gives the value 'z'"),
                (graph(node("Relu", "x", "y"), node("Neg", "x", "y")), "two nodes give .*'y'"),
                (
                    graph(node("MatMul", "xw", "y", "fc"), w=WEIGHT.T),
                    r"MatMul 'fc' on \[2, 40\], \[",
                ),
                (graph(node("Reshape", "xs", "y"), s=integers(7, -1)), r"Reshape 'y' on \[2, 40\]"),
                (graph(*by_data), "depends on the values of the model's inputs"),
                (graph(*strange), r"not supported: Foo \(2\), com.example.Relu \(1\)"),
                (graph(node("Relu", "x", "y", leak=1.0)), "attribute 'leak' is not supported"),
                (graph(node("Relu", "x", "y"), opset=6), "opset 6 is not supported"),
                (graph(node("Relu", "z", "y", "\x1b[2J")), r"Relu '\\x1b\[2J'"),
            ]
        )

    def test_what_no_memory_holds_is_refused_before_it_is_allocated(self):
        claimed = product()
        claimed.graph.initializer[0].dims[:] = [2**20, 2**20]
        sparse = with_data_file("sparse.bin")
        sparse.graph.initializer[0].dims[1] = 2**28
        with self.write("bad/sparse.bin", b"").open("wb") as file:
            file.truncate(40 * 4 * 2**28)
        wide_input = model_of([node("Relu", "x", "y")], X, "y")
        wide_input.graph.input[0].type.tensor_type.shape.dim[1].dim_value = 2**40
        filled = [node("ConstantOfShape", "s", "c"), node("Add", "cx", "y")]
        counted = [node("Range", "anb", "r"), node("Cast", "r", "y", to=1)]
        bounds = {"a": np.int64(0), "n": np.int64(2**40), "b": np.int64(1)}
        self.assert_refused(
            [
                (claimed, "'w'.* needs 4.0+ TiB"),
                (sparse, "needs .* GiB"),
                (wide_input, r"needs \d{14} bytes"),
                (
                    model_of(filled, X, "y", constants={"s": integers(2**33, 2, 40)}),
                    r"\d{13} bytes",
                ),
                (model_of(filled, X, "y", constants={"s": integers(2**40, 2**40)}), "needs over"),
                (model_of(counted, X, "y", constants=bounds), "Range 'r'"),
            ]
        )
