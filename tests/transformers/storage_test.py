"""Models whose weights are held in bf16, int8 or int4, and what that costs their output."""

import json
import math

from transformer_case import BERT, GPT2, LLAMA, VIT, TransformerCase

WIDE = {"hidden_size": 42, "intermediate_size": 70, "num_attention_heads": 3}
WIDE |= {"initializer_range": 0.2}
TOKENS = [(7 * index * index + 3) % 29 for index in range(12)]


def rows_of(tensor):
    shape, values = tensor
    return [values[start : start + shape[-1]] for start in range(0, len(values), shape[-1])]


def log_softmax(row):
    total = math.log(sum(math.exp(value) for value in row))
    return [value - total for value in row]


def divergence(original, rounded):
    pairs = zip(map(log_softmax, original), map(log_softmax, rounded), strict=True)
    nats = [sum(math.exp(p) * (p - q) for p, q in zip(*pair, strict=True)) for pair in pairs]
    return sum(nats) / len(nats)


class Storage(TransformerCase):
    def logits_and_results(self, models, **keys):
        cases = [{"model": model, "outputs": {"save": "out.safetensors"}} for model in models]
        results = self.run_well(cases, phase="infer", **keys)
        return [rows_of(self.saved(case, "outputs")["logits"]) for case in results], results

    def test_the_divergence_is_that_of_the_saved_logits_and_grows_as_the_bits_fall(self):
        gpt2 = GPT2 | {"n_embd": 42, "initializer_range": 0.2}
        for config in (gpt2, LLAMA | WIDE, BERT | WIDE, VIT | WIDE | {"num_labels": 9}):
            with self.subTest(config["model_type"]):
                folder = self.folder(config, self.weights_of(config))
                stored = [self.model(folder, storage=each) for each in ("bf16", "int8", "int4")]
                (plain, *logits), (first, *results) = self.logits_and_results(
                    [self.model(folder), *stored]
                )
                self.assertNotIn("kl_divergence", first["metrics"])
                found = [case["metrics"]["kl_divergence"] for case in results]
                self.assertTrue(0 < found[0] < found[1] < found[2], found)
                for rows, case in zip(logits, results, strict=True):
                    metrics = case["metrics"]
                    self.assertAlmostEqual(metrics["kl_divergence"] / divergence(plain, rows), 1, 1)
                    tops = [
                        a.index(max(a)) == b.index(max(b)) for a, b in zip(plain, rows, strict=True)
                    ]
                    self.assertEqual(metrics["same_top_token_fraction"], sum(tops) / len(tops))
                    self.assertEqual(case["parameters"], first["parameters"])

    def test_loaded_weights_are_the_ones_compared_with_and_padding_is_left_out(self):
        config = LLAMA | WIDE
        weights = {
            name: (shape, [-2 * value for value in values])
            for name, (shape, values) in self.weights_of(config).items()
        }
        mask = [0, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0]
        models = [self.random_model(config), self.random_model(config, storage="int4")]
        logits, (_, case) = self.logits_and_results(
            models,
            weights={"load": str(self.folder(config, weights) / "model.safetensors")},
            dataset=self.dataset(input=([2, 6], TOKENS), attention_mask=([2, 6], mask)),
        )
        kept = [[row for row, keep in zip(rows, mask, strict=True) if keep] for rows in logits]
        self.assertEqual(case["metrics"]["compared_rows"], 9)
        self.assertAlmostEqual(case["metrics"]["kl_divergence"] / divergence(*kept), 1, 3)

    def test_generation_is_compared_on_a_short_prompt_and_the_tokens_that_follow_it(self):
        folder = self.folder(LLAMA | WIDE)
        model = self.model(folder, weights="random", storage="int4")
        (case,) = self.run_well(
            [{"model": model | {"new_tokens": 4}, "outputs": {"save": "tokens.safetensors"}}],
            phase="generate",
            dataset=self.dataset(input=([2, 6], TOKENS)),
        )
        made = list(self.saved(case, "outputs")["tokens"][1])
        whole = TOKENS[:6] + made[:4] + TOKENS[6:] + made[4:]
        logits, _ = self.logits_and_results(
            [self.model(folder, weights="random"), model],
            dataset=self.dataset(input=([2, 10], whole)),
        )
        self.assertEqual(case["metrics"]["compared_rows"], 20)
        self.assertAlmostEqual(case["metrics"]["kl_divergence"] / divergence(*logits), 1, 3)
        properties = case["repeats"][0]["properties"]
        self.assertRegex(properties["weight_storage"], r"% int4, .*% int8, .*% fp32")

    def test_short_prompts_in_long_padding_are_all_compared(self):
        model = self.random_model(LLAMA | {"max_position_embeddings": 200}, storage="int8")
        mask = [0] * 145 + [1] * 5 + [1] * 7 + [0] * 143
        data = self.dataset(input=([2, 150], TOKENS * 25), attention_mask=([2, 150], mask))
        (case,) = self.run_well([{"model": model}], phase="infer", dataset=data)
        self.assertEqual(case["metrics"]["compared_rows"], 12)

    def test_a_model_with_no_logits_gives_the_error_of_its_output(self):
        model = self.random_model(BERT | WIDE, head="none", storage="int8")
        (case,) = self.run_well([{"model": model}], phase="infer")
        self.assertTrue(1e-4 < case["metrics"]["output_error"] < 0.1, case["metrics"])

    def test_compare_fails_a_greater_divergence_once_the_storage_may_differ(self):
        folder = self.folder(LLAMA | WIDE)
        for storage in ("int8", "int4", "plain"):
            stored = {} if storage == "plain" else {"storage": storage}
            experiment = {
                "model": self.model(folder, weights="random", **stored),
                "phase": "infer",
                "device": "cpu",
                "threads": 1,
                "measure": {"repeats": 3, "warmup_steps": 0, "steps": 3},
                "cases": [{"label": "model"}],
            }
            (self.home / "run.yaml").write_text(json.dumps(experiment))
            self.assertEqual(self.call("run", "run.yaml", "--out", storage).returncode, 0)
        refused = self.call("compare", "int8", "int4")
        self.assertIn("model.storage is 'int8' in the first and 'int4' in the", refused.stderr)
        worse = self.call("compare", "int8", "int4", "--vary", "precision")
        self.assertEqual(worse.returncode, 1, worse.stdout + worse.stderr)
        self.assertIn("kl_divergence", worse.stdout)
        better = self.call("compare", "int4", "int8", "--vary", "precision", "--json", "back.json")
        (case,) = json.loads((self.home / "back.json").read_text())["cases"]
        self.assertEqual({each["verdict"] for each in case["quality"]}, {"pass"}, better.stdout)
        self.call("compare", "int4", "plain", "--vary", "precision", "--json", "plain.json")
        (case,) = json.loads((self.home / "plain.json").read_text())["cases"]
        self.assertEqual(case["quality"], [])

    def test_training_refuses_a_storage_before_it_starts(self):
        (self.home / "train.yaml").write_text("{model: {type: gpt2, storage: int8}, device: cpu}")
        done = self.call("run", "train.yaml")
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("'storage: int8' cannot go with 'phase: train'", done.stdout + done.stderr)
