"""Checks a Hugging Face folder against the `transformers` library, in fp32 with dropout off.

    python tests/transformers/agree.py FOLDER [--train]

Run it with a Python that has torch, transformers and safetensors. It compares the outputs, for a
causal language model the greedy tokens, and with --train the losses of three AdamW steps and the
weights that plugbench then saves. Every case must also be verified.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

Json = dict[str, Any]
Tensors = dict[str, torch.Tensor]

TOLERANCE = 1e-4
IGNORED = -100
STEPS = 3


@dataclass
class Sizes:
    batch: int = 3
    tokens: int = 19
    new_tokens: int = 8
    learning_rate: float = 1e-4


@dataclass
class Check:
    case: Json
    # From the case's results and the run's folder, to the error of each thing that is compared.
    errors: Callable[[Json, Path], dict[str, float]]


def distance(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    if ours.shape != theirs.shape:
        return float("inf")
    return float((ours.double() - theirs.double()).norm() / theirs.double().norm())


def load(folder: Path, kind: str | None = None) -> tuple[Any, Json]:
    kind = kind or json.loads((folder / "config.json").read_text())["architectures"][0]
    return getattr(transformers, kind).from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )


def arguments_of(model: Any, fields: Tensors) -> Tensors:
    renamed = {"input": model.main_input_name}
    return {renamed.get(name, name): value for name, value in fields.items() if name != "target"}


class Folder:
    """One model, and the checks that suit its head."""

    def __init__(self, path: Path, work: Path, sizes: Sizes, kind: str | None = None) -> None:
        self.path, self.work, self.sizes = path, work, sizes
        self.model, _ = load(path, kind)
        self.kind = type(self.model).__name__
        self.random = torch.Generator().manual_seed(0)

    def integers(self, bound: int, *shape: int) -> torch.Tensor:
        return torch.randint(bound, shape, generator=self.random)

    def inputs(self, padded: bool) -> Tensors:
        """Rows after the first are then shorter, with padding on the right and the left in turn."""
        config, batch, length = self.model.config, self.sizes.batch, self.sizes.tokens
        if config.model_type == "vit":
            sides = config.image_size
            sides = [sides] * 2 if isinstance(sides, int) else sides
            shape = (batch, config.num_channels, *sides)
            return {"input": torch.randn(shape, generator=self.random)}
        fields = {"input": self.integers(config.vocab_size, batch, length)}
        if padded:
            mask = torch.arange(length) < (length - length // 4 * torch.arange(batch))[:, None]
            mask[0::2] = mask[0::2].flip(1)
            fields["input"][~mask] = config.pad_token_id or 0
            fields["attention_mask"] = mask.long()
            if config.model_type == "bert" and not config.is_decoder:
                fields["token_type_ids"] = self.integers(config.type_vocab_size, batch, length)
        return fields

    def case(self, name: str, fields: Tensors, **keys: Any) -> Json:
        label = f"{self.path.name[:24]} {name}"
        file = self.work / f"{label}.safetensors"
        save_file({name: value.contiguous() for name, value in fields.items()}, file)
        return {
            "label": label,
            "model": {"type": "huggingface", "path": str(self.path)} | keys.pop("model", {}),
            "dataset": {"type": "tensors", "path": str(file)},
            "batch_size": self.sizes.batch,
        } | keys

    def infer(self, padded: bool) -> Check:
        fields = self.inputs(padded)
        with torch.no_grad():
            given = self.model(**arguments_of(self.model, fields))
        names = ["logits"] if "logits" in given else ["last_hidden_state", "pooler_output"]
        wanted = {name: given[name] for name in names if name in given}

        def errors(case: Json, out: Path) -> dict[str, float]:
            ours = load_file(out / case["artifacts"]["outputs"])
            if ours.keys() != wanted.keys():
                return {f"outputs {sorted(ours)}": float("inf")}
            return {name: distance(ours[name], wanted[name]) for name in wanted}

        save = {"save": "outputs.safetensors"}
        return Check(self.case("infer", fields, phase="infer", outputs=save), errors)

    def generate(self, padded: bool) -> Check:
        fields, count = self.inputs(padded), self.sizes.new_tokens
        # The library needs all padding on the left.
        mask = fields.get("attention_mask", torch.ones_like(fields["input"]))
        mask, order = mask.sort(stable=True)
        prompts = fields["input"].gather(1, order)
        self.model.generation_config = transformers.GenerationConfig(pad_token_id=0)
        whole = self.model.generate(prompts, attention_mask=mask, max_new_tokens=count)
        wanted = whole[:, prompts.shape[1] :]

        def errors(case: Json, out: Path) -> dict[str, float]:
            ours = load_file(out / case["artifacts"]["outputs"])["tokens"]
            same = ours.shape == wanted.shape
            return {"wrong tokens": float((ours != wanted).sum()) if same else float("inf")}

        keys = {"model": {"new_tokens": count}, "outputs": {"save": "outputs.safetensors"}}
        return Check(self.case("generate", fields, phase="generate", **keys), errors)

    def target_for(self, logits: torch.Tensor) -> torch.Tensor:
        problem = self.model.config.problem_type
        if logits.dim() == 2 and (problem == "regression" or logits.shape[1] == 1):
            return torch.randn(logits.shape, generator=self.random).squeeze(1)
        if problem == "multi_label_classification":
            return self.integers(2, *logits.shape).float()
        target = self.integers(logits.shape[-1], *logits.shape[:-1])
        if target.dim() == 2:
            target[:, 1::4] = IGNORED
        return target

    def loss(self, fields: Tensors) -> torch.Tensor:
        arguments = arguments_of(self.model, fields)
        if not self.model.can_generate():
            return self.model(**arguments, labels=fields["target"]).loss
        # The library would shift the labels, and plugbench takes them already shifted.
        logits = self.model(**arguments).logits
        # Along another axis than the last, PyTorch's softmax is too coarse for a real vocabulary.
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), fields["target"].flatten())

    def train(self, padded: bool) -> Check:
        """Changes the library's model, so it comes last."""
        fields = self.inputs(padded)
        arguments = arguments_of(self.model, fields)
        fields["target"] = self.target_for(self.model(**arguments).logits)
        # A usual epsilon would blow the rounding of gradients near 0 up into whole steps.
        rate, decay, epsilon = self.sizes.learning_rate, 0.1, 1e-4
        weights = list(self.model.parameters())
        groups = [
            {"params": [each for each in weights if each.dim() >= 2], "weight_decay": decay},
            {"params": [each for each in weights if each.dim() < 2], "weight_decay": 0},
        ]
        optimizer = torch.optim.AdamW(groups, lr=rate, eps=epsilon)
        losses = []
        for _ in range(STEPS):
            optimizer.zero_grad()
            loss = self.loss(fields)
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        trained = self.model(**arguments).logits.detach()

        def errors(case: Json, out: Path) -> dict[str, float]:
            saved = out / case["artifacts"]["weights"]
            shutil.copy(self.path / "config.json", saved.parent)
            model, report = load(saved.parent, self.kind)
            ours = torch.tensor(case["repeats"][0]["losses"])
            return {
                "losses": distance(ours, torch.tensor(losses)),
                "saved weights": distance(model(**arguments).logits.detach(), trained),
                "unexpected names": len(report["unexpected_keys"]),
            }

        keys = {
            "model": {"dropout": 0},
            "optimizer": {"learning_rate": rate, "weight_decay": decay, "epsilon": epsilon},
            "measure": {"steps": STEPS},
            "weights": {"save": "model.safetensors"},
        }
        return Check(self.case("train", fields, **keys), errors)

    def checks(self, padded: bool, trains: bool) -> list[Check]:
        checks = [self.infer(padded)]
        if self.model.can_generate():
            checks.append(self.generate(padded))
        if trains and self.model.base_model is not self.model:
            checks.append(self.train(padded))
        return checks


def run(checks: list[Check], work: Path, plugbench: str, **keys: Any) -> int:
    """Prints a line for each check, and returns how many failed."""
    experiment = {
        "device": "cpu",
        "pipeline": {"mode": "resident", "shuffle": False},
        "measure": {"repeats": 1, "warmup_steps": 0, "steps": 1, "evaluate": False},
        "cases": [check.case for check in checks],
    } | keys
    file, out = work / "agree.yaml", work / "out"
    file.write_text(json.dumps(experiment))
    done = subprocess.run([plugbench, "run", file, "--out", out], capture_output=True, text=True)
    if not (out / "results.json").exists():
        sys.exit(done.stdout + done.stderr)
    failures = 0
    cases = json.loads((out / "results.json").read_text())["cases"]
    for check, case in zip(checks, cases, strict=True):
        if case["status"] == "ok":
            errors = check.errors(case, out)
            passed = case["verified"] is True and all(e <= TOLERANCE for e in errors.values())
            found = ", ".join(f"{name} {error:.2g}" for name, error in errors.items())
            found += f", verified: {case['verified']}"
        else:
            passed, found = False, f"{case['status']}: {case['error']}"
        failures += not passed
        print(f"{'ok  ' if passed else 'FAIL'} {check.case['label']}: {found}", flush=True)
    return failures


def parser_of(description: str | None) -> argparse.ArgumentParser:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--plugbench", default=os.environ.get("PLUGBENCH", "build/bin/plugbench"))
    return parser


def main() -> int:
    parser = parser_of(__doc__)
    parser.add_argument("folder", help="or the hub name of a model that is in the cache")
    parser.add_argument("--train", action="store_true")
    parser.add_argument("--padded", action="store_true", help="with rows padded on either side")
    parser.add_argument("--tokens", type=int, default=Sizes.tokens)
    args = parser.parse_args()
    path = Path(args.folder).absolute()
    if not path.exists():
        path = Path(hf_hub_download(args.folder, "config.json", local_files_only=True)).parent
    with tempfile.TemporaryDirectory() as work:
        folder = Folder(path, Path(work), Sizes(tokens=args.tokens))
        return min(run(folder.checks(args.padded, args.train), Path(work), args.plugbench), 1)


if __name__ == "__main__":
    sys.exit(main())
