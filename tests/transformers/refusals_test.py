"""What cannot run is refused while planning, with its cause."""

import json

from transformer_case import BERT, GPT2, LLAMA, QWEN2, VIT, TransformerCase, tensor_file

LFS_POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 548105171\n"
LLAMA_70B = LLAMA | {"hidden_size": 8192, "intermediate_size": 28672, "num_hidden_layers": 80}
LLAMA_70B |= {"num_attention_heads": 64, "num_key_value_heads": 8, "vocab_size": 128256}


class Refusals(TransformerCase):
    def assert_refused(self, rows):
        """Each row is a case and a pattern for its message. A dry run does nothing but plan."""
        file = self.home / "refused.yaml"
        cases = [{"label": f"case{index}"} | case for index, (case, _) in enumerate(rows)]
        file.write_text(json.dumps({"device": "cpu", "batch_size": 1, "cases": cases}))
        done = self.call("run", file, "--dry-run")
        self.assertEqual(done.returncode, 3, done.stdout + done.stderr)
        for index, (_, pattern) in enumerate(rows):
            with self.subTest(pattern):
                self.assertRegex(done.stdout, f"case{index}: (failed|oom|unsupported): .*{pattern}")

    def test_a_key_that_would_change_the_arithmetic_is_refused_by_name(self):
        window = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 0}
        rows = [
            (GPT2 | {"model_type": "t5"}, "'model_type' is 't5'.* bert, gpt2, llama, qwen2, vit"),
            ({"n_embd": 12}, "'model_type' is missing"),
            (GPT2 | {"activation_function": "prelu"}, "'activation_function' is 'prelu'.*gelu"),
            (GPT2 | {"add_cross_attention": True}, "'add_cross_attention' is true"),
            (GPT2 | {"n_head": 5}, "'n_head' is 5, which does not divide the width of 12"),
            (GPT2 | {"n_layer": "2"}, "'n_layer' is '2', but must be a whole number"),
            (GPT2 | {"n_layer": 0}, "'n_layer' is 0, but must be at least 1"),
            (GPT2 | {"attn_pdrop": 1}, "'attn_pdrop' is 1"),
            (LLAMA | {"rope_scaling": {"type": "longrope"}}, "'rope_scaling.type' is 'longrope'"),
            (LLAMA | {"rope_parameters": {"rope_type": "linear"}}, "factor' is missing"),
            (LLAMA | {"partial_rotary_factor": 0.5}, "'partial_rotary_factor' is 0.5"),
            (LLAMA | {"quantization_config": {"bits": 4}}, "'quantization_config'"),
            (LLAMA | {"auto_map": {"AutoModelForCausalLM": "a.B"}}, "'auto_map'"),
            (LLAMA | {"is_causal": False}, "'is_causal' is false"),
            (LLAMA | {"num_key_value_heads": 3}, "'num_key_value_heads' is 3"),
            (QWEN2 | window, "8 tokens is longer than .* 4 positions .sliding_window"),
            (BERT | {"position_embedding_type": "relative_key"}, "'position_embedding_type'"),
            (BERT | {"pruned_heads": {"0": [1]}}, "'pruned_heads'"),
            (BERT | {"architectures": ["BertForMultipleChoice"]}, "MultipleChoice.*model.head"),
            (VIT | {"problem_type": "ranking"}, "'problem_type' is 'ranking'"),
        ]
        self.assert_refused(
            [({"model": self.random_model(config, sequence_length=8)}, why) for config, why in rows]
        )

    def test_files_that_are_missing_pickled_or_of_another_model_are_refused(self):
        weights = self.weights_of(LLAMA)
        norm = weights.pop("model.norm.weight")
        sharded = self.folder(LLAMA)
        tensor_file.save(sharded / "a.safetensors", weights)
        index = dict.fromkeys(weights, "a.safetensors") | {"model.norm.weight": "b.safetensors"}
        (sharded / "model.safetensors.index.json").write_text(json.dumps({"weight_map": index}))

        def with_file(name, text):
            folder = self.folder(LLAMA)
            (folder / name).write_text(text)
            return folder

        def with_norm(shape, values):
            return self.folder(LLAMA, weights | {"model.norm.weight": (shape, values)})

        rows = [
            (sharded, "b.safetensors: this shard is missing"),
            (with_file("model.safetensors", LFS_POINTER), "git lfs pull"),
            (with_file("config.json", LFS_POINTER), "config.json.*git lfs pull"),
            (with_file("config.json", '{"model_type": '), "config.json: "),
            (with_file("pytorch_model.bin", "PK"), "bin: is a pickled checkpoint.*save_pretrained"),
            (with_file("weights.bin", "PK") / "weights.bin", "weights.bin: is a pickled"),
            (with_file("last.pth", "PK"), "last.pth: is a pickled"),
            (with_file("training_args.bin", "PK"), "no model.safetensors.*weights=random"),
            (self.home, "has no config.json"),
            ("nobody/no-model", "plugbench fetch nobody/no-model"),
            (self.folder(LLAMA, weights), "missing: 'model.norm.weight'"),
            (with_norm([2, 6], norm[1]), r"\[2, 6\], but config.json calls for \[12\]"),
            (with_norm([12], [1] * 12), "'model.norm.weight' holds int64"),
        ]
        self.assert_refused([({"model": self.model(path)}, why) for path, why in rows])
        (case,) = self.run_cases([{"model": self.model(with_norm([12], [float("nan")] * 12))}])
        self.assertIn("'model.norm.weight' holds NaN", case["error"])

    def test_a_name_is_not_looked_for_in_the_current_folder(self):
        (self.home / "me").mkdir()
        self.folder(LLAMA).rename(self.home / "me/model")
        file = self.folder({}) / "named.yaml"
        file.write_text(
            "{device: cpu, model: {type: huggingface, path: me/model, weights: random}}"
        )
        self.assertIn("plugbench fetch me/model", self.call("run", file, "--dry-run").stdout)

    def test_data_and_phases_that_do_not_suit_the_model_are_refused(self):
        def given(config, phase="infer", **fields):
            case = {"model": self.random_model(config, new_tokens=9), "phase": phase}
            return case | ({"dataset": self.dataset(**fields)} if fields else {})

        row = ([1, 8], [1] * 8)
        self.assert_refused(
            [
                (given(GPT2, input=([1, 2], [3, 29])), "29"),
                (given(GPT2, input=([1, 2], [3, -1])), "-1"),
                (given(GPT2, input=([1, 2], [0.5, 1.5])), "integer"),
                (given(GPT2, input=([1, 17], [1] * 17)), "17 tokens .* 16 positions .n_positions"),
                (given(LLAMA, "generate", input=row), "prompt of 8 and 9 new tokens .* 16 pos"),
                (given(BERT, input=row, attention_mask=([1, 2], [1, 1])), "'attention_mask' is"),
                (given(BERT, input=row, attention_mask=([8], [1] * 8)), "'attention_mask' has 8"),
                (given(LLAMA, input=row, position_ids=row), "has 'position_ids'"),
                (given(GPT2, input=row, token_type_ids=row), "has 'token_type_ids'"),
                (given(GPT2, "train", input=row), "no field 'target'"),
                (given(GPT2, "train", input=row, target=([1], [1])), "a label for each token"),
                (given(VIT, input=([1, 3, 3, 3], [0.5] * 27)), r"call for \[1, 3, 6, 6\]"),
                (given(BERT, "generate"), "only a causal language model can generate"),
                (given(BERT | {"architectures": ["BertModel"]}, "train"), "no head"),
            ]
        )

    def test_a_model_too_large_for_memory_is_refused(self):
        huge = LLAMA_70B | {"intermediate_size": 28672 * 30}
        self.assert_refused(
            [
                ({"model": self.random_model(huge), "phase": "infer"}, "parameters alone take"),
                ({"model": self.random_model(GPT2 | {"n_layer": 10**9})}, "1000000000 layers"),
                ({"model": self.random_model(BERT | {"vocab_size": 10**15})}, "bytes of memory"),
                ({"model": self.random_model(LLAMA | {"head_dim": 10**8})}, "rotary angles"),
                ({"model": {"type": "llama", "layers": 10**9}}, "bytes of memory"),
            ]
        )
