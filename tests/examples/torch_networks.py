"""Trains small cases of the example networks and of resnet50 for three steps in PyTorch.

    torch_networks.py FOLDER        # with tests/peers in PYTHONPATH

FOLDER/NAME gets the samples and the weights before and after, and FOLDER/cases.json each case's
experiment keys and what PyTorch found.
"""

import itertools
import json
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F
from safetensors.torch import save_file
from torch import Tensor, nn
from torch_mobilenet import mobilenet_v2
from torch_resnet import resnet50

# There are two batches, so the third step sees the first again and its loss shows the updates.
BATCH_OF_STEP = (0, 1, 0)
MOMENTUM = 0.9
Fields = dict[str, Tensor]


def two_convs(inputs: int, channels: int) -> nn.Sequential:
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    for number, before in enumerate((inputs, channels), 1):
        layers[f"conv{number}"] = nn.Conv2d(before, channels, 3, padding=1, bias=False)
        layers[f"bn{number}"] = nn.BatchNorm2d(channels)
        layers[f"relu{number}"] = nn.ReLU()
    return nn.Sequential(layers)


class UNet(nn.Module):
    def __init__(self, classes: int, width: int, levels: int) -> None:
        super().__init__()
        widths = [width << level for level in range(levels)]
        self.down = nn.ModuleList(two_convs(*pair) for pair in itertools.pairwise([3, *widths]))
        self.bottom = two_convs(widths[-1], 2 * widths[-1])
        self.upsample = nn.ModuleList(nn.ConvTranspose2d(2 * each, each, 2, 2) for each in widths)
        self.up = nn.ModuleList(two_convs(2 * each, each) for each in widths)
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        skips = []
        for down in self.down:
            skips.append(down(x))
            x = F.max_pool2d(skips[-1], 2, ceil_mode=True)
        x = self.bottom(x)
        for skip, upsample, up in reversed(list(zip(skips, self.upsample, self.up, strict=True))):
            x = up(torch.cat([skip, upsample(x)[..., : skip.shape[2], : skip.shape[3]]], 1))
        return self.head(x)


class Lstm(nn.Module):
    """PyTorch's own LSTM does the steps, with weights that have the example's names."""

    def __init__(self, classes: int, width: int) -> None:
        super().__init__()
        self.embed = nn.Embedding(classes, width)
        self.cell = nn.ModuleDict(
            {name: nn.Linear(width, 4 * width) for name in ("input", "hidden")}
        )

    def forward(self, tokens: Tensor) -> Tensor:
        weights = {
            f"{kind}_{theirs}_l0": getattr(self.cell[ours], kind)
            for kind in ("weight", "bias")
            for ours, theirs in (("input", "ih"), ("hidden", "hh"))
        }
        lstm = nn.LSTM(self.embed.embedding_dim, self.embed.embedding_dim, batch_first=True)
        hidden, _ = torch.func.functional_call(lstm, weights, self.embed(tokens))
        return F.linear(hidden, self.embed.weight)


class Dlrm(nn.Module):
    def __init__(self, features: int, tables: list[int], bottom: list[int], top: list[int]) -> None:
        super().__init__()
        width, pairs = bottom[-1], len(tables) * (len(tables) + 1) // 2
        self.bottom = nn.ModuleList(
            nn.Linear(*io) for io in itertools.pairwise([features, *bottom])
        )
        self.tables = nn.ModuleList(nn.Embedding(rows, width) for rows in tables)
        self.top = nn.ModuleList(nn.Linear(*io) for io in itertools.pairwise([width + pairs, *top]))
        self.head = nn.Linear(top[-1], 1)

    def forward(self, x: Tensor, categories: Tensor) -> Tensor:
        for layer in self.bottom:
            x = layer(x).relu()
        rows = [table(column) for table, column in zip(self.tables, categories.T, strict=True)]
        vectors = torch.stack([x, *rows], 1)
        row, column = torch.tril_indices(len(rows) + 1, len(rows) + 1, -1)
        x = torch.cat([x, (vectors @ vectors.mT)[:, row, column]], 1)
        for layer in self.top:
            x = layer(x).relu()
        return self.head(x).sigmoid()[:, 0]


@dataclass(frozen=True)
class Case:
    options: dict[str, Any]
    model: nn.Module
    data: Fields
    learning_rate: float
    # The loss of a batch, and for a classifier the class that it gives each sample.
    run: Callable[[nn.Module, Fields], tuple[Tensor, Tensor | None]]


def classify(model: nn.Module, batch: Fields) -> tuple[Tensor, Tensor]:
    logits = model(batch["input"])
    return F.cross_entropy(logits, batch["target"]), logits.argmax(1)


def classify_normalized(model: nn.Module, batch: Fields) -> tuple[Tensor, Tensor]:
    mean, deviation = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    return classify(model, batch | {"input": (batch["input"] - mean) / deviation})


def segment(model: nn.Module, batch: Fields) -> tuple[Tensor, None]:
    return F.cross_entropy(model(batch["input"]), batch["target"]), None


def predict_tokens(model: nn.Module, batch: Fields) -> tuple[Tensor, None]:
    return F.cross_entropy(model(batch["input"]).mT, batch["target"]), None


def predict_clicks(model: nn.Module, batch: Fields) -> tuple[Tensor, Tensor]:
    clicks = model(batch["input"], batch["categories"])
    return F.binary_cross_entropy(clicks, batch["target"].to(clicks.dtype)), clicks > 0.5


def cases() -> Iterator[Case]:
    # The last stage sees a 32nd of the side, and batch norm needs more than a few values.
    pictures = {"input": torch.rand(8, 3, 64, 64), "target": torch.randint(10, (8,))}
    options: dict[str, Any] = {"type": "resnet50", "classes": 10, "normalize": True}
    yield Case(options, resnet50(10), pictures, 1e-4, classify_normalized)
    # The two sides would drop different units.
    options = {"type": "mobilenet_v2", "classes": 10, "dropout": 0}
    yield Case(options, mobilenet_v2(10, dropout=0), pictures, 1e-4, classify)

    options = {"classes": 3, "width": 4, "levels": 2}
    data = {"input": torch.rand(4, 3, 12, 9), "target": torch.randint(3, (4, 12, 9))}
    yield Case(options | {"type": "unet"}, UNet(**options), data, 0.05, segment)

    options = {"classes": 23, "width": 10}
    text = torch.randint(23, (6, 8))
    data = {"input": text[:, :-1].contiguous(), "target": text[:, 1:].contiguous()}
    yield Case(options | {"type": "lstm"}, Lstm(**options), data, 0.5, predict_tokens)

    options = {"tables": [30, 3, 11], "bottom": [12, 6], "top": [14, 9]}
    categories = torch.stack([torch.randint(rows, (40,)) for rows in options["tables"]], 1)
    data = {"input": torch.rand(40, 5), "target": torch.randint(2, (40,)), "categories": categories}
    yield Case(options | {"type": "dlrm"}, Dlrm(5, **options), data, 0.1, predict_clicks)


def randomize(model: nn.Module) -> None:
    """Every tensor is random, so that one which is not loaded, or is transposed, shows."""
    for name, tensor in model.state_dict().items():
        if tensor.dim() > 1:
            nn.init.kaiming_normal_(tensor)
        elif name.endswith(("weight", "running_var")):
            nn.init.uniform_(tensor, 0.8, 1.2)
        elif tensor.is_floating_point():
            nn.init.uniform_(tensor, -0.1, 0.1)
    # With half of all units off and residual branches at full strength, 50 layers amplify rounding
    # until PyTorch's own losses in fp32 and fp64 differ by 1e-3 and more.
    for name, layer in model.named_modules():
        if isinstance(layer, nn.BatchNorm2d):
            nn.init.uniform_(layer.bias, 0.5, 1.5)
            if name.endswith("bn3"):
                nn.init.uniform_(layer.weight, 0.1, 0.3)
                nn.init.uniform_(layer.bias, -0.1, 0.1)


def train(case: Case, folder: Path) -> dict[str, Any]:
    folder.mkdir()
    randomize(case.model)
    save_file(case.data, folder / "data.safetensors")
    save_file(case.model.state_dict(), folder / "start.safetensors")
    optimizer = torch.optim.SGD(case.model.parameters(), case.learning_rate, MOMENTUM)
    losses = []
    for index in BATCH_OF_STEP:
        optimizer.zero_grad()
        batch = {name: field.chunk(2)[index] for name, field in case.data.items()}
        loss, _ = case.run(case.model, batch)
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    save_file(case.model.state_dict(), folder / "end.safetensors")
    with torch.no_grad():
        _, chosen = case.run(case.model.eval(), case.data)
    accuracy = None if chosen is None else (chosen == case.data["target"]).double().mean().item()
    keys = {
        "model": case.options,
        "batch_size": len(case.data["target"]) // 2,
        "optimizer": {"type": "sgd", "learning_rate": case.learning_rate, "momentum": MOMENTUM},
    }
    return {"keys": keys, "losses": losses, "accuracy": accuracy}


def main() -> None:
    folder = Path(sys.argv[1])
    torch.manual_seed(0)
    torch.set_num_threads(1)
    found = {case.options["type"]: train(case, folder / case.options["type"]) for case in cases()}
    (folder / "cases.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
