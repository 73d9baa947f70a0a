"""Checks small random models of each type, head and form, as the library saves them."""

import json
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import agree
import torch
import transformers
from agree import Json, Tensors
from safetensors.torch import load_file, save_file

SIZES = agree.Sizes(tokens=13, new_tokens=6, learning_rate=0.003)
GPT2 = {"vocab_size": 67, "n_positions": 23, "n_embd": 21, "n_head": 3, "n_layer": 2}
ENCODER = {"hidden_size": 30, "num_attention_heads": 3, "intermediate_size": 37}
ENCODER |= {"num_hidden_layers": 2}
BERT = ENCODER | {"vocab_size": 67, "max_position_embeddings": 23, "type_vocab_size": 3}
VIT = ENCODER | {"image_size": 14, "patch_size": 4}
LLAMA = ENCODER | {"hidden_size": 36, "num_attention_heads": 6, "num_key_value_heads": 2}
LLAMA |= {"vocab_size": 67, "max_position_embeddings": 64}
USUAL = {"GPT2": GPT2, "Llama": LLAMA, "Qwen2": LLAMA, "Bert": BERT, "ViT": VIT}
# With heads of 14 and these positions, some pairs keep their frequency, some are blended and some
# are slowed.
STRETCH = {"rope_theta": 50.0, "factor": 4.0, "original_max_position_embeddings": 16}
LLAMA3 = STRETCH | {"rope_type": "llama3", "low_freq_factor": 0.5, "high_freq_factor": 2.0}
YARN = STRETCH | {"rope_type": "yarn", "beta_fast": 1.3, "beta_slow": 0.3}


@dataclass
class Model:
    name: str
    kind: str
    config: Json = field(default_factory=dict)
    padded: bool = True
    trains: bool = True
    dtype: torch.dtype = torch.float32
    shard_size: str = "1GB"
    # These turn what today's library saves into what others did.
    retensor: Callable[[Tensors], Tensors] | None = None
    reconfigure: Callable[[Json], Json] | None = None


def as_first_gpt2(tensors: Tensors) -> Tensors:
    bare = {name.removeprefix("transformer."): value for name, value in tensors.items()}
    return bare | {"h.0.attn.bias": torch.ones(1, 1, 23, 23).tril()}


def as_first_bert(tensors: Tensors) -> Tensors:
    return {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): value
        for name, value in tensors.items()
    } | {"cls.seq_relationship.bias": torch.ones(2)}


def with_head(change: float) -> Callable[[Tensors], Tensors]:
    """A tied table under both names, where `change` makes the two differ."""

    def added(tensors: Tensors) -> Tensors:
        table = tensors["model.embed_tokens.weight"]
        return tensors | {"lm_head.weight": table + change * table.flip(0)}

    return added


def with_rope_scaling(config: Json) -> Json:
    rope = config.pop("rope_parameters")
    rope["type"] = rope.pop("rope_type")
    return config | {"rope_theta": rope.pop("rope_theta"), "rope_scaling": rope}


def without_class(config: Json) -> Json:
    return config | {"architectures": None}


MODELS = [
    Model("gpt2", "GPT2LMHeadModel", padded=False, retensor=as_first_gpt2),
    Model(
        "gpt2 untied",
        "GPT2LMHeadModel",
        {"tie_word_embeddings": False, "n_inner": 19, "activation_function": "quick_gelu"}
        | {"scale_attn_weights": False, "scale_attn_by_inverse_layer_idx": True},
        dtype=torch.float16,
    ),
    Model("gpt2 base", "GPT2Model", {"activation_function": "relu2"}),
    Model("gpt2 classifier", "GPT2ForSequenceClassification", {"num_labels": 5, "pad_token_id": 4}),
    Model("gpt2 tagger", "GPT2ForTokenClassification", trains=False, reconfigure=without_class),
    Model(
        "llama",
        "LlamaForCausalLM",
        {"tie_word_embeddings": True},
        padded=False,
        dtype=torch.bfloat16,
        retensor=with_head(0),
    ),
    Model(
        "llama sharded",
        "LlamaForCausalLM",
        {"head_dim": 14, "attention_bias": True, "mlp_bias": True, "pad_token_id": 5}
        | {"rope_parameters": LLAMA3, "rms_norm_eps": 0.01},
        shard_size="20KB",
    ),
    Model(
        "llama wrongly tied",
        "LlamaForCausalLM",
        {"tie_word_embeddings": True, "rope_parameters": {"rope_type": "linear", "factor": 3.0}},
        trains=False,
        retensor=with_head(0.5),
        reconfigure=with_rope_scaling,
    ),
    Model(
        "llama multi-label",
        "LlamaForSequenceClassification",
        {"num_labels": 3, "pad_token_id": 4, "problem_type": "multi_label_classification"}
        | {"rope_parameters": {"rope_type": "dynamic", "factor": 2.0}},
    ),
    Model(
        "qwen2",
        "Qwen2ForCausalLM",
        {"head_dim": 14, "rope_parameters": YARN},
        reconfigure=with_rope_scaling,
    ),
    Model("qwen2 tagger", "Qwen2ForTokenClassification", {"num_labels": 4}, trains=False),
    Model("bert", "BertForMaskedLM", retensor=as_first_bert),
    Model("bert base", "BertModel", {"hidden_act": "gelu_10"}, padded=False),
    Model("bert classifier", "BertForSequenceClassification", {"num_labels": 5}),
    Model("bert regression", "BertForSequenceClassification", {"num_labels": 1}),
    Model("bert tagger", "BertForTokenClassification", {"num_labels": 7, "layer_norm_eps": 0.01}),
    Model(
        "bert decoder",
        "BertLMHeadModel",
        {"is_decoder": True, "tie_word_embeddings": False},
        padded=False,
        trains=False,
    ),
    Model("vit", "ViTForImageClassification", {"num_labels": 5}),
    Model(
        "vit base",
        "ViTModel",
        {"image_size": [9, 15], "patch_size": [3, 5], "num_channels": 2, "qkv_bias": False}
        | {"pooler_output_size": 11, "pooler_act": "silu"},
    ),
]


def save(model: Model, folder: Path) -> None:
    kind = getattr(transformers, model.kind)
    usual = USUAL[kind.config_class.__name__.removesuffix("Config")]
    made = kind(kind.config_class(**(usual | model.config)))
    # The library starts biases at 0, norms at 1 and the rest so small that a fault would not show.
    for name, weight in made.named_parameters():
        is_scale = weight.dim() == 1 and name.endswith("weight")
        weight.data = 0.2 * torch.randn_like(weight) + is_scale
    made.to(model.dtype).save_pretrained(folder, max_shard_size=model.shard_size)
    assert (folder / "model.safetensors.index.json").exists() == (model.shard_size != "1GB")
    if model.retensor:
        file = folder / "model.safetensors"
        tensors = {name: value.clone() for name, value in load_file(file).items()}
        save_file(model.retensor(tensors), file, {"format": "pt"})
    if model.reconfigure:
        file = folder / "config.json"
        file.write_text(json.dumps(model.reconfigure(json.loads(file.read_text()))))


def main() -> int:
    parser = agree.parser_of(__doc__)
    parser.add_argument("names", nargs="*", help="by default all")
    args = parser.parse_args()
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as name:
        work, checks = Path(name), []
        for model in MODELS:
            if model.name in args.names or not args.names:
                torch.manual_seed(0)
                save(model, work / model.name)
                folder = agree.Folder(work / model.name, work, SIZES, model.kind)
                checks += folder.checks(model.padded, model.trains)
        return min(agree.run(checks, work, args.plugbench, threads=1), 1)


if __name__ == "__main__":
    sys.exit(main())
