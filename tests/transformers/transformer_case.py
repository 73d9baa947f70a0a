"""Runs the program on tiny transformers, with no need of the `transformers` library."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
PLUGBENCH = Path(os.environ["PLUGBENCH"])
PLUGINS = PLUGBENCH.parent.parent / "lib/plugbench"

sys.path.append(str(HERE.parent / "examples"))
import tensor_file  # noqa: E402

GPT2 = {"model_type": "gpt2", "architectures": ["GPT2LMHeadModel"], "vocab_size": 29}
GPT2 |= {"n_positions": 16, "n_embd": 12, "n_head": 3, "n_layer": 1}
SMALL = {"hidden_size": 12, "num_attention_heads": 2, "num_hidden_layers": 1, "vocab_size": 29}
SMALL |= {"intermediate_size": 10, "max_position_embeddings": 16}
LLAMA = SMALL | {"model_type": "llama", "architectures": ["LlamaForCausalLM"]}
QWEN2 = SMALL | {"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]}
BERT = SMALL | {"model_type": "bert", "architectures": ["BertForMaskedLM"]}
VIT = SMALL | {"model_type": "vit", "architectures": ["ViTForImageClassification"]}
VIT |= {"image_size": 6, "patch_size": 3}


class TransformerCase(unittest.TestCase):
    def setUp(self):
        self.require((PLUGINS / "cpu.so").exists(), "this build has no CPU back end")
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.names = (self.home / str(number) for number in range(1000))

    def require(self, holds, reason):
        if not holds:
            print(f"SKIPPED: {reason}")
            self.skipTest(reason)

    def call(self, *words):
        homes = dict.fromkeys(["XDG_CACHE_HOME", "XDG_DATA_HOME", "HF_HUB_CACHE"], str(self.home))
        return subprocess.run(
            [PLUGBENCH, *words],
            cwd=self.home,
            env=os.environ | homes,
            capture_output=True,
            text=True,
        )

    def run_cases(self, cases, *words, **keys):
        """The results of each case, in which the paths of artifacts are whole."""
        file, out = next(self.names).with_suffix(".yaml"), next(self.names)
        experiment = {
            "device": "cpu",
            "threads": 1,
            "batch_size": 2,
            "pipeline": {"mode": "resident", "shuffle": False},
            "measure": {"repeats": 1, "warmup_steps": 0, "steps": 3},
            "cases": [{"label": f"case {index}"} | case for index, case in enumerate(cases)],
        }
        file.write_text(json.dumps(experiment | keys))
        done = self.call("run", file, "--out", out, *words)
        self.assertTrue((out / "results.json").exists(), done.stdout + done.stderr)
        results = json.loads((out / "results.json").read_text())["cases"]
        self.assertEqual(len(results), len(cases))
        for case in results:
            case["artifacts"] = {name: out / path for name, path in case["artifacts"].items()}
        return results

    def run_well(self, cases, *words, **keys):
        results = self.run_cases(cases, *words, **keys)
        for case in results:
            self.assertEqual(case["status"], "ok", case["error"])
            self.assertIs(case["verified"], True, case["verification"])
        return results

    def folder(self, config, tensors=None):
        path = next(self.names)
        path.mkdir()
        (path / "config.json").write_text(json.dumps(config))
        if tensors:
            tensor_file.save(path / "model.safetensors", tensors)
        return path

    def model(self, folder, **options):
        return {"type": "huggingface", "path": str(folder)} | options

    def random_model(self, config, **options):
        return self.model(self.folder(config), weights="random", **options)

    def weights_of(self, config):
        case = {"model": self.random_model(config), "weights": {"save": "model.safetensors"}}
        (result,) = self.run_well([case], phase="infer")
        return self.saved(result, "weights")

    def saved(self, case, artifact):
        return tensor_file.load(case["artifacts"][artifact])

    def dataset(self, **fields):
        path = next(self.names).with_suffix(".safetensors")
        tensor_file.save(path, fields)
        return {"type": "tensors", "path": str(path)}
