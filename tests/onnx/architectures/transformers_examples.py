"""The architectures of `transformers`, with their default configs shrunk by general rules."""

# ruff: noqa: SIM905 (long lists of names are written as words)
import inspect
import sys
from typing import Any

import torch
import transformers
from example import BATCH, TOKENS, Example
from transformers.models.auto import modeling_auto

# An architecture is built for the first of these tasks that it has a class for.
TASKS = """ZERO_SHOT_IMAGE_CLASSIFICATION OBJECT_DETECTION UNIVERSAL_SEGMENTATION DEPTH_ESTIMATION
    IMAGE_CLASSIFICATION SEMANTIC_SEGMENTATION IMAGE_TO_IMAGE SEQ_TO_SEQ_CAUSAL_LM MASKED_LM
    CAUSAL_LM SEQUENCE_CLASSIFICATION VIDEO_CLASSIFICATION BACKBONE CTC AUDIO_CLASSIFICATION
    """.split()
OTHER_HEADS = """BertForSequenceClassification BertModel DistilBertForSequenceClassification
    RobertaForQuestionAnswering GPT2ForSequenceClassification LlamaForSequenceClassification
    T5EncoderModel SegformerForSemanticSegmentation BeitForSemanticSegmentation CLIPTextModel
    MobileNetV2ForSemanticSegmentation MobileViTForSemanticSegmentation MPNetModel
    DebertaV2ForSequenceClassification ModernBertForSequenceClassification""".split()
AUDIO_INPUTS = {"input_values", "input_features"}

VOCABULARY = 211
MOST_PARAMETERS = 50_000_000
DEPTHS = dict.fromkeys(
    """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers
    num_decoder_layers num_encoder_layers""".split(),
    2,
)
WIDTHS = {
    key: size
    for size, keys in {
        128: "mamba_d_ssm",
        64: """hidden_size d_model n_embd dim emb_dim embedding_size word_embed_proj_dim d_embed
            projection_dim projection_size pooler_hidden_size pooler_output_size embedding_dim
            attention_hidden_size lru_width input_embedding_size output_embedding_size
            encoder_hidden_size cross_attention_hidden_size""",
        96: """intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim n_inner hidden_dim
            d_inner dff ffn_hidden_size dim_feedforward mlp_dim intermediate_size_mlp""",
        32: """moe_intermediate_size shared_expert_intermediate_size shared_intermediate_size
            q_lora_rank kv_lora_rank expert_ffn_hidden_size""",
        16: """head_dim d_kv d_head v_head_dim kv_channels attention_head_size qk_head_dim
            mamba_d_head mamba_head_dim hidden_size_per_layer_input linear_key_head_dim
            linear_value_head_dim""",
        8: """qk_rope_head_dim qk_nope_head_dim rotary_dim sliding_window num_queries
            mamba_n_heads mamba_num_heads mamba_d_state mamba_chunk_size chunk_size""",
        4: """num_attention_heads n_head n_heads num_heads encoder_attention_heads
            decoder_attention_heads num_experts num_local_experts n_routed_experts""",
        2: "num_key_value_heads num_experts_per_tok",
        1: "n_group topk_group first_k_dense_replace",
    }.items()
    for key in keys.split()
}
STAGE_WIDTHS = "hidden_sizes embed_dims neck_hidden_sizes conv_dim".split()
EFFICIENTNET = {"width_coefficient": 0.5, "depth_coefficient": 0.3, "hidden_dim": 640}
# Some default configs leave these to their checkpoints.
NEEDED = {"pad_token_id": 0, "head_dim": 16, "num_key_value_heads": 4, "num_experts_per_tok": 2}
# What no general rule gets right, by model type.
SETTINGS: dict[str, dict[str, Any]] = {
    "efficientnet": EFFICIENTNET,
    "align_vision_model": EFFICIENTNET,
    "align": {"projection_dim": 160},
    "esm": {"vocab_size": VOCABULARY, "position_embedding_type": "rotary"},
    "xmod": {"default_language": "en_XX"},
    "upernet": {"pool_scales": [1, 2]},
    "mamba2": {"num_heads": 8, "n_groups": 1},
    "hgnet_v2": {"stage_num_blocks": [1, 1, 1, 1], "hidden_sizes": [256, 512, 1024, 2048]},
    "layoutlmv3": {"coordinate_size": 12, "shape_size": 8, "input_size": 64},
    "sam_vision_model": {"num_pos_feats": 32, "output_channels": 64, "window_size": 3},
}


def classes() -> dict[str, str]:
    """The class to build for each name: a model type, or the class of a further head."""
    found: dict[str, str] = {}
    for mapping in [f"MODEL_FOR_{task}_MAPPING_NAMES" for task in TASKS] + ["MODEL_MAPPING_NAMES"]:
        for model_type, names in getattr(modeling_auto, mapping).items():
            found.setdefault(model_type, names if isinstance(names, str) else names[0])
    return found | {name: name for name in OTHER_HEADS}


def smaller(key: str, value: Any, config: dict[str, Any], limits: dict[str, int]) -> Any:
    if isinstance(value, int) and not isinstance(value, bool):
        if key == "num_key_value_heads" and value == config.get("num_attention_heads"):
            return min(value, limits.get("num_attention_heads", value))
        if key == "head_dim" and value == config.get("qk_rope_head_dim"):
            return min(value, limits.get("qk_rope_head_dim", value))
        if "vocab_size" in key:
            return min(value, VOCABULARY)
        if key.endswith(("token_id", "token_index")) and value >= VOCABULARY:
            return VOCABULARY - 1 - value % 7
        if key in ("max_position_embeddings", "n_positions"):
            return min(value, 512)
        if key == "image_size" and ("hidden_size" in limits or value > 400):
            patch = config.get("patch_size")
            return min(value, 4 * patch if isinstance(patch, int) and patch > 8 else 64)
        return min(value, limits.get(key, value))
    if isinstance(value, list | tuple) and value:
        layers = next((config[name] for name in DEPTHS if name in config), None)
        if key in ("depths", "num_blocks") and isinstance(value[0], int):
            return type(value)(min(depth, 2 if i == 0 else 1) for i, depth in enumerate(value))
        if key in STAGE_WIDTHS and "hidden_size" in limits and all(v % 16 == 0 for v in value):
            return type(value)(width // 4 for width in value)
        if limits and len(value) == layers and "depths" not in config and layers > 4:
            kinds = list(dict.fromkeys(map(repr, value)))
            other = next(v for v in value if repr(v) == kinds[min(1, len(kinds) - 1)])
            return type(value)([value[0], other])
    return value


def shrink(config: Any, limits: dict[str, int]) -> None:
    before = dict(vars(config))
    staged = "depths" in before
    for key, value in before.items():
        if getattr(value, "model_type", None) == "timm_backbone":
            value = transformers.ResNetConfig(out_indices=list(value.out_indices))
            vars(config)[key] = value
        if isinstance(value, transformers.PreTrainedConfig):
            shrink(value, limits if key != "backbone_config" or "hidden_size" in limits else {})
        elif not (staged and key in DEPTHS | WIDTHS):
            vars(config)[key] = smaller(key, value, before, limits)
    vars(config).update(SETTINGS.get(config.model_type, {}), use_cache=False)
    unset = {key for key, value in vars(config).items() if value is None}
    vars(config).update({key: value for key, value in NEEDED.items() if key in unset and limits})


def picture_shape(config: Any) -> tuple[int, ...]:
    vision = getattr(config, "vision_config", None) or config
    size = getattr(vision, "image_size", None)
    size = size or getattr(getattr(config, "backbone_config", None), "image_size", None) or 64
    sides = (size, size) if isinstance(size, int) else tuple(size)[-2:]
    frames = (vision.num_frames,) if hasattr(vision, "num_frames") else ()
    return (BATCH, *frames, getattr(vision, "num_channels", 3), *sides)


def inputs_for(model: Any) -> dict[str, Any]:
    config, takes = model.config, inspect.signature(model.forward).parameters
    inputs: dict[str, Any] = {}
    if "input_ids" in takes:
        words = min(getattr(config.get_text_config(), "vocab_size", VOCABULARY), VOCABULARY - 8)
        inputs["input_ids"] = torch.randint(3, words, (BATCH, TOKENS))
        if "attention_mask" in takes:
            inputs["attention_mask"] = torch.ones(BATCH, TOKENS, dtype=torch.int64)
            inputs["attention_mask"][-1, -3:] = 0
        if "token_type_ids" in takes and getattr(config, "type_vocab_size", 0) == 2:
            inputs["token_type_ids"] = torch.randint(0, 2, (BATCH, TOKENS))
    # A chat model wants a placeholder token for each patch of a picture, so it gets text alone.
    if "pixel_values" in takes and not (inputs and "past_key_values" in takes):
        inputs["pixel_values"] = torch.randn(picture_shape(config))
    if not inputs and model.main_input_name in AUDIO_INPUTS:
        shape: tuple[int, ...] = (2000,)
        if hasattr(config, "max_source_positions") and hasattr(config, "num_mel_bins"):
            shape = (config.num_mel_bins, 2 * config.max_source_positions)
        elif hasattr(config, "num_mel_bins"):
            shape = (config.max_length, config.num_mel_bins)
        inputs[model.main_input_name] = torch.randn(BATCH, *shape)
    if not inputs:
        raise ValueError("the model takes no plain text, picture or sound")
    if "decoder_input_ids" in takes:
        inputs["decoder_input_ids"] = torch.randint(3, 30, (BATCH, 5))
    return inputs


def build_within(model_class: Any, limits: dict[str, int], eager: bool) -> Example:
    config = model_class.config_class()
    shrink(config, limits)
    options = {"experts_implementation": "batched_mm"} if has_experts(config) else {}
    options |= {"attn_implementation": "eager"} if eager else {}
    with torch.device("meta"):
        outline = model_class._from_config(config, **options)
    inputs = inputs_for(outline)
    if outline.num_parameters() > MOST_PARAMETERS:
        raise ValueError("the model stays too large")
    model = model_class._from_config(config, **options).float()
    return Example(model, inputs, by_keyword=True)


def has_experts(config: Any) -> bool:
    """The default loop over experts depends on the data, and a trace of it holds for one batch."""
    return "num_experts_per_tok" in vars(config.get_text_config())


def build(class_name: str, eager: bool) -> Example:
    """Tries gentler rules where the strict ones leave a config that contradicts itself."""
    model_class = getattr(transformers, class_name)
    if class_name.endswith("Segmentation"):  # these ask for SciPy, which only their losses use
        vars(sys.modules[model_class.__module__])["requires_backends"] = lambda *_: None
    failures = []
    for limits in (DEPTHS | WIDTHS, WIDTHS, DEPTHS, {}):
        try:
            return build_within(model_class, limits, eager)
        except Exception as failure:
            failures.append(failure)
    raise failures[0]
