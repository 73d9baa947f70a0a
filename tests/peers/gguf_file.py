#!/usr/bin/env python3
"""Prints the path of a Llama checkpoint as a GGUF file, which llama.cpp quantises on first use."""

import argparse
import ctypes
import json
import re
from pathlib import Path

import gguf
import llama_cpp
import ml_dtypes  # noqa: F401  (lets NumPy hold bf16)
import numpy as np
import safetensors.numpy
from ratio import CACHE

TYPES = {"int8": llama_cpp.LLAMA_FTYPE_MOSTLY_Q8_0, "int4": llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_0}


def write_fp32(folder: Path, file: Path) -> None:
    config = json.loads((folder / "config.json").read_text())
    if config["model_type"] != "llama" or config.get("rope_scaling"):
        raise SystemExit("only a Llama with plain rotary positions is converted")
    heads, layers = config["num_attention_heads"], config["num_hidden_layers"]
    head_width = config["hidden_size"] // heads
    writer = gguf.GGUFWriter(file, "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(head_width)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_tokenizer_model("none")
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, layers)
    for name, stored in safetensors.numpy.load_file(folder / "model.safetensors").items():
        values = stored.astype(np.float32)
        # llama.cpp turns neighbours in a head, where the library turns its two halves.
        if re.search(r"\.[qk]_proj\.", name):
            halves = values.reshape(-1, 2, head_width // 2, values.shape[1])
            values = halves.swapaxes(1, 2).reshape(values.shape)
        writer.add_tensor(names.get_name(name, try_suffixes=[".weight"]), values)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def gguf_of(folder: Path, storage: str) -> Path:
    file = CACHE / "gguf" / f"{folder.name}-{storage}.gguf"
    if file.exists():
        return file
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    if storage == "fp32":
        write_fp32(folder, partial)
    else:
        parameters = llama_cpp.llama_model_quantize_default_params()
        parameters.ftype = TYPES[storage]
        source = gguf_of(folder, "fp32")
        if llama_cpp.llama_model_quantize(bytes(source), bytes(partial), ctypes.byref(parameters)):
            raise SystemExit("llama.cpp could not quantise the model")
    return partial.rename(file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("storage", choices=["fp32", *TYPES])
    args = parser.parse_args()
    print(gguf_of(args.folder, args.storage))


if __name__ == "__main__":
    main()
