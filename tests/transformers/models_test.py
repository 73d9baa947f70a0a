"""What the models do that needs no other library to check."""

import array
import json
import math
import re
import statistics

from transformer_case import BERT, GPT2, LLAMA, PLUGINS, VIT, TransformerCase

TOKENS = [(7 * index * index + 3) % 29 for index in range(20)]
LABELS = [(5 * index + 1) % 29 for index in range(20)]
TINY = {"layers": 1, "width": 12, "heads": 3, "mlp_width": 10}
TEXT = TINY | {"vocabulary": 29, "positions": 16}


class Models(TransformerCase):
    def test_the_default_sizes_have_the_published_parameter_counts(self):
        counts = {"gpt2": 124439808, "llama": 134515008, "bert": 109514298, "vit": 86567656}
        for model, count in counts.items():
            with self.subTest(model):
                (self.home / "plan.yaml").write_text(f"{{model: {model}, phase: infer}}")
                done = self.call("run", "plan.yaml", "--dry-run", "--set", "device=cpu")
                self.assertIn(f" {count:,} ", done.stdout, done.stderr)

    def test_options_and_config_json_describe_the_same_networks(self):
        no_dropout = {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}
        classifier = {"architectures": ["BertForSequenceClassification"], "num_labels": 3}
        qwen2 = {"model_type": "qwen2", "architectures": None, "num_key_value_heads": 1}
        qwen2 |= {"rope_theta": 100000, "rms_norm_eps": 1e-5, "tie_word_embeddings": True}
        pairs = [
            ({"type": "gpt2", "dropout": 0.1} | TEXT, GPT2 | {"n_inner": 10}),
            (TEXT | {"type": "llama", "heads": 2, "key_heads": 1, "qkv_bias": True}, LLAMA | qwen2),
            (TEXT | {"type": "bert", "heads": 2}, BERT | no_dropout),
            (TEXT | {"type": "bert", "heads": 2, "labels": 3, "dropout": 0.1}, BERT | classifier),
            (
                TINY | {"type": "vit", "heads": 2, "image_size": 6, "patch_size": 3, "classes": 2},
                VIT,
            ),
        ]
        models = [each for sized, config in pairs for each in (sized, self.random_model(config))]
        results = self.run_well([{"model": model} for model in models])
        losses = [case["repeats"][0]["losses"] for case in results]
        self.assertEqual(losses[0::2], losses[1::2])
        self.assertGreater(results[0]["metrics"]["tokens_per_second"], 0)

    def test_the_layers_of_each_block_are_named_after_it(self):
        def outside_blocks(case):
            return [
                each["name"] for each in case["layers"] if not re.search(r"\.\d+\.", each["name"])
            ]

        configs = [GPT2, LLAMA | {"hidden_act": "quick_gelu"}, BERT]
        models = [
            self.random_model(each | {"num_hidden_layers": n}) for each in configs for n in (1, 2)
        ]
        results = self.run_well([{"model": model} for model in models], phase="infer")
        for one, two in zip(results[0::2], results[1::2], strict=True):
            self.assertGreater(len(two["layers"]), len(one["layers"]))
            self.assertEqual(
                len(outside_blocks(two)), len(outside_blocks(one)), outside_blocks(two)
            )

    def test_each_dropout_rate_changes_training_and_the_option_overrides_them_all(self):
        off = {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0}
        configs = [GPT2 | off] + [GPT2 | off | {key: 0.5} for key in off]
        models = [self.random_model(config) for config in configs]
        models.append(self.random_model(GPT2, dropout=0))
        results = self.run_well([{"model": model} for model in models])
        first = [case["repeats"][0]["losses"][0] for case in results]
        self.assertEqual(len(set(first[:4])), 4)
        self.assertEqual(first[4], first[0])

    def test_random_weights_start_as_in_the_library(self):
        weights = self.weights_of(GPT2 | {"n_embd": 48, "n_layer": 2, "initializer_range": 0.1})
        for name, sigma in {"mlp.c_fc": 0.1, "mlp.c_proj": 0.05, "attn.c_proj": 0.05}.items():
            values = weights[f"transformer.h.1.{name}.weight"][1]
            self.assertAlmostEqual(statistics.pstdev(values) / sigma, 1, delta=0.05)
            self.assertEqual(set(weights[f"transformer.h.1.{name}.bias"][1]), {0})
        self.assertEqual(set(weights["transformer.ln_f.weight"][1]), {1})

    def evaluated(self, config, target):
        """The metrics and the rows of logits, on four samples in batches of three and of four."""
        data = self.dataset(input=([4, 5], TOKENS), target=target)
        data["test_path"] = data["path"]
        case = {"model": self.random_model(config | {"initializer_range": 1}), "dataset": data}
        whole = case | {"batch_size": 4, "outputs": {"save": "outputs.safetensors"}}
        evaluated, saved = self.run_well([case | {"batch_size": 3}, whole], phase="infer")
        shape, values = self.saved(saved, "outputs")["logits"]
        rows = [values[start : start + shape[-1]] for start in range(0, len(values), shape[-1])]
        return evaluated["metrics"], rows

    def test_evaluation_leaves_out_ignored_labels(self):
        _, rows = self.evaluated(LLAMA, ([4, 5], LABELS))
        best = [row.index(max(row)) for row in rows]
        labels = [-100] * 4 + best[4:8] + [(each + 1) % 29 for each in best[8:]]
        metrics, _ = self.evaluated(LLAMA, ([4, 5], labels))
        loss = statistics.mean(
            math.log(sum(map(math.exp, row))) - row[label]
            for row, label in zip(rows[4:], labels[4:], strict=True)
        )
        self.assertEqual(metrics["accuracy"], 4 / 16)
        self.assertAlmostEqual(metrics["cross_entropy"] / loss, 1, places=4)
        self.assertAlmostEqual(math.log(metrics["perplexity"]) / loss, 1, places=4)

        config = BERT | {"architectures": ["BertForSequenceClassification"], "num_labels": 3}
        _, rows = self.evaluated(config, ([4], [0, 1, 2, 0]))
        best = [row.index(max(row)) for row in rows]
        metrics, _ = self.evaluated(config, ([4], [best[0], -100, (best[2] + 1) % 3, best[3]]))
        self.assertAlmostEqual(metrics["accuracy"], 2 / 3)

    def test_training_on_a_token_file_reaches_a_target_on_the_test_split(self):
        cycle = array.array("H", [7 * index % 23 for index in range(900)])
        (self.home / "train.bin").write_bytes(cycle.tobytes())
        (self.home / "val.bin").write_bytes(cycle[5:100].tobytes())
        until = {"metric": "cross_entropy", "at_most": 0.5}
        (case,) = self.run_well(
            [{"model": self.random_model(LLAMA), "optimizer": {"learning_rate": 0.02}}],
            dataset={"type": "tokens", "path": "./", "test_path": "./"},
            measure={"repeats": 1, "steps": 200, "eval_every": 10, "until": until},
        )
        metrics = case["metrics"]
        self.assertLessEqual(metrics["cross_entropy"], 0.5)
        self.assertAlmostEqual(math.log(metrics["perplexity"]), metrics["cross_entropy"])

    def test_a_classifier_takes_the_last_token_before_a_long_padding(self):
        config = LLAMA | {"architectures": ["LlamaForSequenceClassification"]}
        config |= {"max_position_embeddings": 600, "initializer_range": 1}
        tokens = [1 + index % 28 for index in range(259)]
        cases = [
            {"model": self.random_model(config | keys), "dataset": self.dataset(input=row)}
            for keys, row in [
                ({}, ([1, 259], tokens)),
                ({"pad_token_id": 0}, ([1, 520], tokens + [0] * 261)),
            ]
        ]
        results = self.run_well(cases, phase="infer", batch_size=1, outputs={"save": "out"})
        plain, padded = (self.saved(case, "outputs")["logits"][1] for case in results)
        self.assertLess(math.dist(plain, padded), 1e-4 * math.hypot(*plain))

    def test_normalize_does_what_the_image_processor_says(self):
        folder = self.folder(VIT | {"initializer_range": 0.5})
        means, deviations = [0.1, 0.5, 0.7], [0.2, 0.3, 2]
        processor = {"image_mean": means, "image_std": deviations}
        (folder / "preprocessor_config.json").write_text(json.dumps(processor))
        pixels = [index * 37 % 101 / 101 for index in range(108)]
        ready = [(value - means[i // 36]) / deviations[i // 36] for i, value in enumerate(pixels)]
        cases = [
            {
                "model": self.model(folder, weights="random", normalize=values is pixels),
                "dataset": self.dataset(input=([1, 3, 6, 6], values)),
            }
            for values in (pixels, ready)
        ]
        results = self.run_well(cases, phase="infer", batch_size=1, outputs={"save": "out"})
        ours, wanted = (self.saved(case, "outputs")["logits"][1] for case in results)
        self.assertLess(math.dist(ours, wanted), 1e-5 * math.hypot(*wanted))

    def test_a_folder_or_its_config_stands_for_the_obvious_experiment(self):
        llama = self.folder(LLAMA, self.weights_of(LLAMA))
        bert = self.folder(BERT, self.weights_of(BERT) | {"cls.spare": ([1], [0.5])})
        for path, metric in [
            (llama, "decode_tokens_per_second"),
            (llama / "config.json", "first_token_seconds"),
            (bert, "tokens_per_second"),
        ]:
            out = next(self.names)
            done = self.call("run", path, "--out", out, "--set=measure.steps=2", "--set=device=cpu")
            self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
            (case,) = json.loads((out / "results.json").read_text())["cases"]
            self.assertGreater(case["metrics"][metric], 0)
            self.assertEqual("'cls.spare'" in done.stdout, path == bert)

    def test_another_head_replaces_one_that_is_not_known(self):
        config = BERT | {"architectures": ["BertForQuestionAnswering"]}
        model = self.model(self.folder(config, self.weights_of(BERT)), head="none")
        (case,) = self.run_well([{"model": model}], phase="infer", outputs={"save": "out"})
        self.assertEqual(list(self.saved(case, "outputs")), ["last_hidden_state"])

    def test_two_replicas_train_as_one_with_twice_the_batch(self):
        self.require((PLUGINS / "mpi.so").exists(), "this build lacks MPI")
        keys = {
            "model": self.model(self.folder(GPT2, self.weights_of(GPT2))),
            "dataset": self.dataset(input=([4, 5], TOKENS), target=([4, 5], LABELS)),
            "optimizer": {"type": "sgd", "learning_rate": 0.5},
        }
        results = self.run_well([{"batch_size": 4}, {"batch_size": 2, "replicas": 2}], **keys)
        one, two = (case["repeats"][0]["losses"] for case in results)
        self.assertLess(one[2], one[0] - 0.05)
        self.assertLess(math.dist(one, two), 1e-5)
