#!/usr/bin/env python3
"""Prints the path of a public model, downloading or exporting it on first use.

model_files.py gpt2             # a Hugging Face folder
model_files.py resnet50.onnx    # exported by PyTorch's own exporter, with a free batch axis
"""

# mypy: allow-subclassing-any

import argparse
import contextlib
import sys
from pathlib import Path

import torch
import transformers
from huggingface_hub import snapshot_download
from ratio import CACHE

HUB = {
    "gpt2": "openai-community/gpt2",
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert": "google-bert/bert-base-uncased",
    "vit": "google/vit-base-patch16-224",
    "resnet50": "microsoft/resnet-50",
}


class Logits(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.model(pixels).logits


def folder_of(name: str) -> Path:
    files = ["config.json", "model.safetensors", "tokenizer.json"]
    return Path(snapshot_download(HUB[name], allow_patterns=files))


def classifier(name: str) -> torch.nn.Module:
    if name in HUB:
        return transformers.AutoModelForImageClassification.from_pretrained(
            folder_of(name), attn_implementation="eager"
        )
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(name, num_labels=1000)
    model = transformers.AutoModelForImageClassification.from_config(config)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1.0  # one batch then sets statistics that keep values in range
    with torch.no_grad():
        model.train()(torch.rand(4, 3, 224, 224))
    return model


def onnx_file(name: str) -> Path:
    if name == "minilm":  # as its publisher exported it, at opset 11
        folder = snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["onnx/model.onnx"])
        return Path(folder, "onnx/model.onnx")
    file = CACHE / "onnx" / f"{name}.onnx"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        torch.onnx.export(
            Logits(classifier(name)).eval(), (torch.rand(2, 3, 224, 224),), file,
            input_names=["input"], output_names=["logits"], dynamic_shapes=({0: "batch"},),
        )  # fmt: skip
    return file


def main() -> None:
    exported = ["resnet50", "mobilenet_v2", "convnext", "vit", "minilm"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("name", choices=[*HUB, *(f"{name}.onnx" for name in exported)])
    name = parser.parse_args().name
    with contextlib.redirect_stdout(sys.stderr):
        path = onnx_file(name.removesuffix(".onnx")) if name.endswith(".onnx") else folder_of(name)
    print(path)


if __name__ == "__main__":
    main()
