"""The first run on a GPU: its bundle, with no GPU, and each part against the doubles."""

import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIRST_RUN = HERE.parent / "first-run"
BUILD = Path(os.environ["PLUGBENCH"]).parents[1]
BUNDLE = BUILD / "tests/gpu/first_run/bundle"
PLACES = {"PLUGBENCH_BUILD": str(BUILD), "PLUGBENCH_BUNDLE": f"{BUNDLE}.tar.gz"}
A_TIME = re.compile(r"\d ?(ms|us|s|seconds)\b|samples/s|\dx PyTorch")


class FirstRun(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory())) / "what comes back"

    def first_run(self, *arguments, environment=None):
        return subprocess.run(
            [FIRST_RUN, *arguments],
            env=environment or os.environ | PLACES,
            capture_output=True,
            text=True,
            check=False,
        )

    def files(self):
        return sorted(file.name for file in self.folder.iterdir())

    def summary(self):
        return (self.folder / "summary.txt").read_text()

    def archived(self, suffix):
        with tarfile.open(self.folder / "logs.tar.gz") as archive:
            return {
                member.name: archive.extractfile(member).read()
                for member in archive
                if member.name.endswith(suffix)
            }

    def rehearse(self, *arguments, **variables):
        environment = os.environ | PLACES | variables
        done = self.first_run("--emulated", self.folder, *arguments, environment=environment)
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        self.assertRegex(self.summary(), r"\nverdict: \d+ passed, 0 failed, emulated\n$")
        self.assertNotRegex(self.summary() + done.stdout, A_TIME)

    def test_the_bundle_needs_only_the_c_library_and_nvidias(self):
        files = [file for file in BUNDLE.rglob("*") if file.is_file() and file.suffix != ".onnx"]
        self.assertLess(Path(f"{BUNDLE}.tar.gz").stat().st_size, 45 << 20)
        needs = subprocess.check_output([shutil.which("ldd"), *files], env={}, text=True)
        for name, path in re.findall(r"(\S+) => (.*)", needs):
            if not path.startswith(str(BUNDLE)) and "cuda" not in path:
                self.assertRegex(name, r"^lib(c|m|dl|rt|pthread|cudnn\w*|cublas\w*)\.so")

    def test_the_filter_of_the_sanitizers_matches_each_of_our_kernels(self):
        if not shutil.which("cuobjdump"):
            self.skipTest("there is no cuobjdump")
        ours = re.search(r"OUR_KERNELS='(.*)'", (HERE / "parts.sh").read_text())[1]
        kernels = set()
        for plugin in (BUNDLE / "lib/plugbench").iterdir():
            usage = ["cuobjdump", "--dump-resource-usage", plugin]
            text = subprocess.run(usage, capture_output=True, text=True, check=False).stdout
            kernels.update(re.findall(r"Function (\S+):", text))
        self.assertGreater(len(kernels), 20)
        self.assertEqual([name for name in kernels if not re.search(ours, name)], [])

    def test_with_no_gpu_and_a_bare_path_it_says_so_and_leaves_its_files(self):
        bare = {"PATH": "/usr/bin:/bin", "CUDA_VISIBLE_DEVICES": "", "PYTHON": "none"}
        done = self.first_run(self.folder, environment=bare | PLACES | {"PLUGBENCH_BUILD": "none"})
        self.assertEqual(done.returncode, 1, done.stdout + done.stderr)
        self.assertIn("no GPU answers", done.stdout)
        self.assertIn("no GPU answers", self.summary())
        self.assertEqual(self.files(), ["logs.tar.gz", "summary.txt"])
        self.assertIn("logs/machine/doctor.log", self.archived(".log"))

        before = self.summary()
        again = self.first_run(self.folder)
        self.assertEqual((again.returncode, self.summary()), (2, before))
        self.assertEqual(self.first_run(self.folder / "new", "sped").returncode, 2)

    def test_correctness_is_rehearsed_and_every_workload_is_ok_and_verified(self):
        self.rehearse("correctness")
        self.assertEqual(self.files(), ["logs.tar.gz", "summary.txt"])
        runs = [json.loads(text) for text in self.archived("results.json").values()]
        cases = [case for run in runs for case in run["cases"]]
        self.assertEqual({(case["status"], case["verified"]) for case in cases}, {("ok", True)})
        self.assertEqual({case["device"]["name"] for case in cases}, {"Emulated GPU 0"})
        self.assertEqual(
            {case["config"]["model"]["type"] for case in cases},
            {"fcn", "fcn5", "vgg16", "c3d", "conv1d", "fused_mlp"},
        )
        self.assertEqual(len(self.archived("trace.json")), 2)
        self.assertEqual(
            len(self.archived("report.html") | self.archived("profile.json")), len(runs)
        )
        for precisions in ("fp32 and tf32", "bf16 and fp16"):
            self.assertIn(
                f"passed: every candidate agrees with the reference in {precisions}", self.summary()
            )

    def test_speed_is_rehearsed_with_no_times(self):
        if not (python := os.environ.get("PLUGBENCH_TORCH_PYTHON")):
            self.skipTest("PLUGBENCH_TORCH_PYTHON names no Python with PyTorch")
        self.rehearse("speed", "fcn5", "conv1d", "mlp", "hashgrid", PYTHON=python)
        self.assertEqual(self.summary().count(": emulated; both sides ran"), 4)
        self.assertEqual(len(self.archived("results.json")), 4)

    def test_transformers_are_rehearsed_and_each_is_verified_with_fused_attention(self):
        self.rehearse("transformers", PYTHON="none")
        self.assertIn("left out: the ratios", self.summary())
        cases = [json.loads(text)["cases"][0] for text in self.archived("results.json").values()]
        self.assertEqual(
            {case["config"]["model"]["type"] for case in cases}, {"gpt2", "llama", "bert", "vit"}
        )
        for case in cases:
            self.assertTrue(case["verified"])
            self.assertIn("cudnn attention", json.dumps(case["layers"]))
        (stored,) = (case for case in cases if "kl_divergence" in case["metrics"])
        self.assertIn("one row, int4 weights", json.dumps(stored["layers"]))

    def test_onnx_is_rehearsed_and_each_model_agrees_with_the_cpu_in_both_phases(self):
        self.rehearse("onnx", PYTHON="none")
        self.assertEqual(self.summary().count("agrees with the CPU"), 4)
        logs = b"".join(self.archived(".log").values()).decode()
        self.assertEqual(sorted(re.findall(r"(\d+) figures differ", logs)), ["10", "10", "3", "3"])

    def test_health_is_rehearsed_with_a_soak(self):
        self.rehearse("health", PYTHON="none")
        (text,) = self.archived("health.json").values()
        names = {check["name"] for check in json.loads(text)["checks"]}
        self.assertLessEqual({"matmul", "memory", "transfer", "soak", "ecc", "xid", "pcie"}, names)
        self.assertIn("passed: gpt2 repeats its bits in a soak", self.summary())

    def test_recordings_are_rehearsed_and_hold_each_kind_of_answer_once(self):
        self.rehearse("recordings")
        self.assertEqual(self.files(), ["logs.tar.gz", "recording.txt.gz", "summary.txt"])
        lines = gzip.decompress((self.folder / "recording.txt.gz").read_bytes()).decode()
        questions = [line.split("\t")[0] for line in lines.splitlines()]
        self.assertEqual(len(questions), len(set(questions)))
        for kind in (
            "cudnn heuristic",
            "cudnn device",
            "cublaslt heuristic",
            "cuda attribute",
            "nvml field",
        ):
            self.assertTrue(any(question.startswith(kind) for question in questions), kind)

    def test_a_run_that_is_cut_short_leaves_what_it_had(self):
        command = [FIRST_RUN, "--emulated", self.folder, "correctness", "vgg16"]
        with subprocess.Popen(
            command, env=os.environ | PLACES, stdout=subprocess.PIPE, text=True
        ) as process:
            while "== correctness" not in process.stdout.readline():
                self.assertIsNone(process.poll())
            time.sleep(1)
            process.send_signal(signal.SIGTERM)
            process.communicate(timeout=120)
        self.assertEqual(process.returncode, 1)
        self.assertIn("FAILED: it was cut short", self.summary())
        self.assertEqual(self.files(), ["logs.tar.gz", "summary.txt"])
        self.assertTrue(any("vgg16" in name for name in self.archived(".log")))

    def test_the_slowest_kernels_are_those_of_the_step_by_their_total_time(self):
        script = [sys.executable, HERE / "slowest_kernels.py"]
        metrics = subprocess.check_output([*script, "--metrics"], text=True).strip().split(",")
        launches = [(1, "tuned", "9,000,000"), (2, "pool", "2,000"), (2, "pool", "2,500")]
        launches += [(2, f"small{n}", f"{n}00") for n in range(1, 6)]
        launches += [(2, "loss", "4,000"), (2, "launch_gate_kernel", "1"), (2, "roof", "8,000")]
        rows = [["ID", "Process ID", "Kernel Name", *metrics], ["", "", "", "ns"]]
        rows += [[n, *launch, 1, 2, 3, 4] for n, launch in enumerate(launches)]
        file = self.folder.parent / "ncu-vgg16.csv"
        table = "\n".join(",".join(f'"{cell}"' for cell in row) for row in rows)
        file.write_text("==PROF== Connected to process 1\n" + table)
        file.with_suffix("").mkdir()
        (file.with_suffix("") / "results.json").write_text('{"cases": [{"status": "ok"}]}')
        cut_short = shutil.copy(file, file.with_name("ncu-c3d.csv"))
        lines = subprocess.check_output([*script, cut_short, file], text=True).splitlines()
        names = ["pool", "loss", "small5", "small4", "small3"]
        self.assertEqual(lines[::2], [f"vgg16: {name}" for name in names])
        self.assertIn("4.5 us in 2 launches; compute % 1, memory % 2", lines[1])
