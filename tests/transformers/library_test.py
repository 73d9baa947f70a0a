"""The models give what the `transformers` library gives."""

import os
import subprocess

from transformer_case import HERE, PLUGBENCH, TransformerCase

REAL_MODEL = "distilbert/distilgpt2"


class Library(TransformerCase):
    def setUp(self):
        super().setUp()
        self.python = os.environ.get("PLUGBENCH_TORCH_PYTHON")
        self.require(self.python, "PLUGBENCH_TORCH_PYTHON names no Python with PyTorch")
        probe = "import importlib.util as u; exit(u.find_spec('transformers') is None)"
        found = subprocess.run([self.python, "-c", probe]).returncode == 0
        self.require(found, "the Python of PLUGBENCH_TORCH_PYTHON has no transformers")

    def assert_agrees(self, script, *words):
        done = subprocess.run(
            [self.python, "-B", HERE / script, *words],
            env=os.environ | {"XDG_CACHE_HOME": str(self.home), "XDG_DATA_HOME": str(self.home)},
            capture_output=True,
            text=True,
        )
        print(done.stdout)
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertIn("wrong tokens 0", done.stdout)

    def test_small_models_give_the_logits_tokens_and_losses_of_the_library(self):
        self.assert_agrees("small_models.py")

    def test_a_fetched_checkpoint_gives_the_logits_and_tokens_of_the_library(self):
        # Into the user's own cache, so that it is downloaded once.
        done = subprocess.run([PLUGBENCH, "fetch", REAL_MODEL], capture_output=True, text=True)
        self.require("with libcurl" not in done.stderr, "this build cannot download")
        unreached = "Check the network" in done.stderr or "Try again later" in done.stderr
        self.require(not unreached, f"the hub cannot be reached: {done.stderr}")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assert_agrees("agree.py", done.stdout.split()[-1])
