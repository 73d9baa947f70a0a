"""`plugin new`, and what it writes, built with the system's tools."""

import shutil

from project import ProjectTest

NO_CUDA = "-DPLUGBENCH_CUDA=OFF"


class Scaffolds(ProjectTest):
    def new(self, kind, name, **options):
        return self.plugbench("plugin", "new", kind, name, **options)

    def check_and_run(self, name, *words):
        self.plugbench("plugin", "check", f"{name}/build/{name}.so")
        words = ["--set", "measure.repeats=1", "--set", "device=cpu", *words]
        return self.cases(f"{name}/experiment.yaml", "--plugin-dir", f"{name}/build", *words)

    def test_a_model_builds_from_the_build_tree_under_any_umask(self):
        self.new("model", "my-net", umask=0)
        self.configure("my-net", NO_CUDA, umask=0)
        self.build("my-net", umask=0)
        self.assertIn(
            "-O3", (self.home / "my-net/build/CMakeFiles/my-net.dir/flags.make").read_text()
        )
        cases = self.check_and_run("my-net", "--only", "batch_size=32")
        convolutions = (9 * 16 + 16) + (9 * 16 * 32 + 32)
        self.assertEqual(
            [case["parameters"] for case in cases.values()], [convolutions + 32 * 7 * 7 * 10 + 10]
        )

    def test_a_dataset_can_be_learnt_and_builds_elsewhere_with_an_nvcc_that_fails(self):
        author = self.install("the $author's")
        self.new("dataset", "class")
        author.rename(self.home / "reader")
        self.program = self.home / "reader/bin/plugbench"
        nvcc = self.home / "reader/bin/nvcc"
        nvcc.write_text("#!/bin/sh\necho unsupported host compiler\nexit 1\n")
        nvcc.chmod(0o755)
        self.environment["PATH"] = f"{nvcc.parent}:{self.environment['PATH']}"

        self.assertIn(
            f"{nvcc} cannot build", self.configure("class", "-DPLUGBENCH_CUDA=ON", status=1)
        )
        self.assertIn("without GPU kernels", self.configure("class", "-DPLUGBENCH_CUDA=AUTO"))
        self.assertIn("unsupported host", (self.home / "class/build/nvcc_trial.log").read_text())
        self.build("class")
        self.assertGreater(self.check_and_run("class")["fcn"]["metrics"]["accuracy"], 0.8)

    def test_an_optimizer_lowers_the_loss_and_gains_a_kernel_from_nvcc(self):
        self.install("a prefix")
        self.new("optimizer", "test")
        if nvcc := shutil.which("nvcc"):
            self.need("nvcc")
        messages = self.configure("test")
        plugin = self.build("test")
        losses = self.check_and_run("test", "--only", "optimizer.type=test")["test"]["repeats"][0]
        self.assertLess(losses["losses"][-1], losses["losses"][0] / 10)
        if not nvcc or "cannot build a plugin" in messages:
            self.skip("the CPU's part passed, and no nvcc works with the system's compiler")
        self.assertTrue(b"update_kernel" in plugin.read_bytes(), messages)

    def test_bad_kinds_and_names_are_refused_and_nothing_is_overwritten(self):
        (self.home / "taken").mkdir()
        (self.home / "taken/CMakeLists.txt").write_text("mine")
        (self.home / "dangling").symlink_to("nowhere")
        self.assertIn("did you mean 'optimizer'?", self.new("optimiser", "mine", status=2))
        self.assertIn("and a name", self.plugbench("plugin", "new", "model", status=2))
        for name, reason in {
            "": "starts with a letter",
            "3d": "starts with a letter",
            "a b": "starts with a letter",
            "taken/inside": "starts with a letter",
            "x" * 65: "up to 64",
            "clean": "CMake or YAML",
            "Null": "CMake or YAML",
            "fcn5": "bundled model 'fcn5'",
            "taken": "already exists",
            "dangling": "already exists",
        }.items():
            self.assertIn(reason, self.new("model", name, status=2), name)
        left = {path.name for path in self.home.iterdir()} - {".cache"}
        self.assertEqual(left, {"taken", "dangling"})
        self.assertEqual([file.read_text() for file in (self.home / "taken").iterdir()], ["mine"])

    def test_an_install_without_its_templates_writes_nothing(self):
        shutil.rmtree(self.install("prefix") / "share/plugbench/sdk/templates/model")
        self.assertIn("install plugbench again", self.new("model", "mine", status=3))
        self.assertFalse((self.home / "mine").exists())
