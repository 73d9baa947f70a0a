"""The commands around `run`, with the bundled transformers."""

import csv
import json
import os
import shutil
import subprocess

from program import PLUGBENCH, ProgramTest

SIZES = {"layers": 2, "width": 12, "heads": 2, "key_heads": 1, "mlp_width": 10, "vocabulary": 29}
LLAMA = {"type": "llama", "sequence_length": 5, "new_tokens": 4} | SIZES
CONFIG = {"model_type": "gpt2", "vocab_size": 29, "n_embd": 12, "n_head": 3, "n_layer": 1}


def experiment(**keys: object) -> str:
    measure = {"repeats": 2, "warmup_steps": 1, "steps": 3}
    usual = {"model": LLAMA, "phase": "generate", "device": "reference", "threads": 1}
    return json.dumps(usual | {"batch_size": 2, "measure": measure} | keys)


class TransformerTools(ProgramTest):
    def call(self, *words: str) -> tuple[int, str]:
        done = subprocess.run(
            [PLUGBENCH, *words],
            cwd=self.home,
            env=os.environ | self.variables,
            capture_output=True,
            text=True,
            check=False,
        )
        return done.returncode, " ".join((done.stdout + done.stderr).split())

    def test_the_rates_of_generation_reach_the_report_and_the_comparison(self) -> None:
        self.command = "ab"
        host = self.start(experiment(), "--json", "ab.json", "--max-seconds", "0")
        self.assertIn(host.wait(300), [0, 1, 4], self.output())  # the verdict depends on the clock
        self.out /= "a"
        (case,) = self.cases()
        for repeat in case["repeats"]:
            metrics = repeat["metrics"]
            prefill_seconds = 2 * 5 / metrics["prefill_tokens_per_second"]
            decode_seconds = 2 * 3 / metrics["decode_tokens_per_second"]
            self.assertAlmostEqual(prefill_seconds / metrics["first_token_seconds"], 1)
            self.assertLessEqual(3 * (prefill_seconds + decode_seconds), repeat["seconds"])

        (compared,) = json.loads((self.home / "ab.json").read_text())["cases"]
        self.assertEqual([stage["name"] for stage in compared["stages"]], ["prefill", "decode"])
        self.assertEqual(self.call("report", str(self.out), "--csv", "rates.csv")[0], 0)
        (row,) = csv.DictReader((self.home / "rates.csv").read_text("utf-8-sig").splitlines())
        for name, (_, high) in case["metrics_ci95"].items():
            self.assertAlmostEqual(float(row[f"metrics.{name}.ci95_high"]) / high, 1, places=4)
        self.assertEqual(len(case["metrics_ci95"]), 3)

    def test_a_transformer_that_cannot_run_fails_before_an_earlier_case_takes_a_step(self) -> None:
        cases = [
            {"label": "endless", "measure": {"seconds": 3600}},
            {"label": "long", "model": {"positions": 8}},
            {"label": "huge", "model": {"width": 8192, "mlp_width": 1 << 22}, "phase": "train"},
        ]
        host = self.start(experiment(cases=cases))
        self.wait_until(lambda: "huge will not run" in self.output())
        host.terminate()
        self.finish(host, 130)
        self.assertEqual(self.statuses(), ["pending", "failed", "oom"])
        # Four bytes for each weight, and for each of Adam's two moments.
        huge = self.cases()[2]
        least = f"the optimizer's state take {12 * huge['parameters'] / 2**30:.2f} GiB or more"
        self.assertIn(least, huge["error"])

    def test_a_copy_of_a_model_is_the_same_work_and_an_edited_one_is_not(self) -> None:
        def run_into(name: str, folder: str) -> None:
            self.out = self.home / name
            model = {"type": "huggingface", "path": f"./{folder}", "weights": "random"}
            model |= {"sequence_length": 3}
            keys = {"model": model, "phase": "infer", "measure": {"repeats": 1, "steps": 1}}
            self.finish(self.start(experiment(**keys), "--set", "measure.warmup_steps=0"), 0)

        (self.home / "model").mkdir()
        (self.home / "model/config.json").write_text(json.dumps(CONFIG))
        shutil.copytree(self.home / "model", self.home / "copy")
        run_into("first", "model")
        run_into("copied", "copy")
        code, said = self.call("compare", "first", "copied", "--allow", "inconclusive")
        self.assertEqual(code, 0, said)

        # The same parameters and multiply-adds.
        edited = CONFIG | {"activation_function": "relu"}
        (self.home / "model/config.json").write_text(json.dumps(edited))
        run_into("edited", "model")
        code, said = self.call("compare", "first", "edited", "--allow", "inconclusive")
        self.assertEqual(code, 2, said)
        self.assertIn("the files at model.path are not the same", said)
