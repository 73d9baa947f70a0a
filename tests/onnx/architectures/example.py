"""A small model with a batch of inputs, and its export to an ONNX file."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

BATCH = 2
TOKENS = 12


def tensors_in(result: Any) -> list[Any]:
    """The tensors of a model's result, without its caches and its lists of hidden states."""
    if isinstance(result, torch.Tensor):
        return [result]
    if isinstance(result, Mapping):
        direct = [value for value in result.values() if isinstance(value, torch.Tensor)]
        return direct or tensors_in(list(result.values())[:1])
    if isinstance(result, list | tuple):
        return [tensor for part in result for tensor in tensors_in(part)]
    return []


class Positional(torch.nn.Module):  # type: ignore[misc]
    """Takes and returns plain tensors, as both exporters want."""

    def __init__(self, model: Any, keywords: list[str] | None) -> None:
        super().__init__()
        self.model = model
        self.keywords = keywords

    def forward(self, *inputs: Any) -> tuple[Any, ...]:
        if self.keywords is None:
            return tuple(tensors_in(self.model(*inputs)))
        return tuple(tensors_in(self.model(**dict(zip(self.keywords, inputs, strict=True)))))


def randomize_weights(model: Any) -> None:
    """Fresh models have zero biases, unit norms and tiny weights, which would hide mistakes."""
    with torch.no_grad():
        for weight in model.parameters():
            if not weight.is_floating_point() or weight.numel() == 0:
                continue
            if weight.ndim >= 2 and weight.shape[0] > 1:
                gain = 1.3 if weight.ndim >= 4 else 1.0
                weight.normal_(0, gain / math.sqrt(weight[0].numel()))
            else:
                weight.add_(0.1 * torch.randn_like(weight))
        for name, buffer in model.named_buffers():
            if name.endswith("running_mean"):
                buffer.normal_(0, 0.1)
            elif name.endswith("running_var"):
                buffer.uniform_(0.8, 1.2)


class Example:
    """Making one runs the model, and so throws if its config or inputs do not fit."""

    def __init__(self, model: Any, inputs: dict[str, Any], by_keyword: bool) -> None:
        self.module = Positional(model, list(inputs) if by_keyword else None).eval()
        self.inputs = inputs
        self.outputs = self.run()

    def run(self) -> dict[str, Any]:
        with torch.no_grad():
            outputs = self.module(*self.inputs.values())
        if not outputs or not all(output.isfinite().all() for output in outputs):
            raise ValueError("the model gives no finite tensors")
        return {f"output_{index}": output for index, output in enumerate(outputs)}

    def randomize(self) -> None:
        randomize_weights(self.module)
        self.outputs = self.run()

    def keep_one_sample(self) -> None:
        self.inputs = {name: tensor[:1] for name, tensor in self.inputs.items()}
        self.outputs = self.run()

    def named_axes(self) -> dict[str, dict[int, str]]:
        axes = {name: {0: "batch"} for name in self.inputs}
        for name in axes.keys() & {"input_ids", "attention_mask", "token_type_ids"}:
            axes[name][1] = "sequence"
        return axes

    def export(self, path: Path, dynamo: bool, opset: int, dynamic: bool) -> None:
        """Writes the file, and beside it the inputs and what PyTorch made of them."""
        options: dict[str, Any] = {}
        if dynamic and dynamo:
            free = torch.export.Dim.AUTO
            shapes = tuple(dict.fromkeys(axes, free) for axes in self.named_axes().values())
            options["dynamic_shapes"] = (shapes,)
        elif dynamic:
            options["dynamic_axes"] = self.named_axes()
        with torch.no_grad():
            torch.onnx.export(
                self.module,
                tuple(self.inputs.values()),
                str(path),
                input_names=list(self.inputs),
                output_names=list(self.outputs),
                opset_version=opset,
                dynamo=dynamo,
                verbose=False,
                **options,
            )
        for kind, tensors in (("inputs", self.inputs), ("outputs", self.outputs)):
            arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
            np.savez(path.with_name(f"{kind}.npz"), **arrays)
