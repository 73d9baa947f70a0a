#!/usr/bin/env python3
"""Prints, as one JSON line, how far plugbench and llama.cpp lie from the fp32 model when quantised.

Both read the same English text, from Python's manual. llama.cpp's own fp32 result shows that its
file holds the same model.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import safetensors.numpy
from gguf_file import gguf_of
from llama_peer import Model
from numpy.typing import NDArray
from tokenizers import Tokenizer

SAMPLES, TOKENS = 16, 256
Array = NDArray[Any]


def text_tokens(folder: Path) -> Array:
    text = " ".join(" ".join(topics[name] for name in sorted(topics)).split())
    tokens = np.array(Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids)
    starts = np.linspace(0, len(tokens) - TOKENS, SAMPLES).astype(int)
    return np.stack([tokens[start : start + TOKENS] for start in starts])


def plugbench_logits(program: str, folder: Path, storage: str, tokens: Array) -> Array:
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        safetensors.numpy.save_file({"input": tokens}, work / "tokens.safetensors")
        model = {"type": "huggingface", "path": str(folder)}
        experiment = {
            "model": model | ({} if storage == "fp32" else {"storage": storage}),
            "phase": "infer", "device": "cpu", "batch_size": SAMPLES, "verify": False,
            "dataset": {"type": "tensors", "path": "tokens.safetensors"},
            "measure": {"repeats": 1, "steps": 1, "warmup_steps": 0, "evaluate": False},
            "outputs": {"save": "logits.safetensors"},
        }  # fmt: skip
        (work / "logits.yaml").write_text(json.dumps(experiment))
        command = [program, "run", str(work / "logits.yaml"), "--out", str(work / "out")]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        logits: Array = safetensors.numpy.load_file(next(work.rglob("logits.safetensors")))[
            "logits"
        ]
        return logits


def llama_logits(folder: Path, storage: str, tokens: Array) -> Array:
    model = Model(gguf_of(folder, storage), TOKENS, flash=False)
    found = []
    for sample in tokens:
        model.restart()
        found.append(model.logits(sample.tolist(), TOKENS).copy())
    return np.stack(found)


def log_softmax(logits: Array) -> Array:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    result: Array = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def distance(original: Array, rounded: Array) -> dict[str, float]:
    nats = 0.0
    for one, other in zip(original, rounded, strict=False):
        p, q = log_softmax(one), log_softmax(other)
        nats += (np.exp(p) * (p - q)).sum(-1).mean() / len(rounded)
    same = original[: len(rounded)].argmax(-1) == rounded.argmax(-1)
    return {"kl_divergence": nats, "same_top_token_fraction": float(same.mean())}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("storage", choices=["int8", "int4"])
    parser.add_argument("--plugbench", default="build/bin/plugbench")
    args = parser.parse_args()
    tokens = text_tokens(args.folder)
    original = plugbench_logits(args.plugbench, args.folder, "fp32", tokens)
    if distance(original, llama_logits(args.folder, "fp32", tokens[:1]))["kl_divergence"] > 1e-4:
        raise SystemExit("llama.cpp's file holds another model")
    ours = distance(original, plugbench_logits(args.plugbench, args.folder, args.storage, tokens))
    theirs = distance(original, llama_logits(args.folder, args.storage, tokens))
    print(json.dumps({"plugbench": ours, "llama.cpp": theirs}))


if __name__ == "__main__":
    main()
