"""Exports small versions of the architectures of transformers and torchvision, for survey.py.

Each attempt gets a folder, NAME.EXPORTER, with export.json and, if it worked, model.onnx,
inputs.npz and outputs.npz. Folders that exist are left alone, so a run can be resumed.
Needs torch, torchvision, transformers, onnx and onnxscript, and downloads nothing.
"""

# ruff: noqa: SIM905 (long lists of names are written as words)
import argparse
import gc
import json
import os
import random
import re
import resource
import tempfile
import zlib
from pathlib import Path
from typing import Any

os.environ |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}

import torch
import torchvision_examples
import transformers_examples
from example import Example

POPULAR = """bert roberta distilbert gpt2 llama t5 vit deit swin convnext tv_efficientnet_b0
    tv_mobilenet_v3_small BertForSequenceClassification clip segformer deberta-v2 bart mobilevit
    albert electra qwen3 dinov2 detr modernbert tv_shufflenet_v2_x0_5 tv_densenet tv_swin tv_vit
    tv_lraspp_mobilenet_v3_large mpnet gemma3_text gpt_neox beit swinv2 convnextv2 levit
    poolformer mobilebert opt bloom phi siglip yolos depth_anything xlnet whisper""".split()
MEMORY_BYTES = 10 << 30
CLASSES = transformers_examples.classes()


def attempt(name: str, exporter: str, folder: Path, plain: bool, record: dict[str, Any]) -> None:
    """The opset, the axes and the form of attention vary from one name to the next."""
    choices = random.Random(zlib.crc32(f"{name}.{exporter}".encode()) + plain)
    dynamo, eager = exporter == "dynamo", choices.random() < 0.4
    torch.manual_seed(0)
    if name.startswith("tv_"):
        example = torchvision_examples.build(name.removeprefix("tv_"))
    else:
        example = transformers_examples.build(CLASSES[name], eager)
    if plain:
        example.keep_one_sample()
    else:
        example.randomize()
    record["built"] = True
    opset = choices.choice([18, 20, 20, 23] if dynamo else [11, 12, 13, 14, 14, 16, 17, 17, 18, 20])
    dynamic = choices.random() < (0.3 if dynamo else 0.6)
    plans = [(opset, dynamic)]
    if dynamo and (dynamic or opset == 23):
        plans.append((20, False))
    elif not dynamo:
        plans += [(newer, dynamic) for newer in (14, 20) if newer > opset]
    for opset, dynamic in plans:
        try:
            example.export(folder / "model.onnx", dynamo, opset, dynamic)
        except Exception as failure:
            record["error"] = summary(failure)
        else:
            record |= {"opset": opset, "dynamic": dynamic, "error": None}
            return


def summary(failure: BaseException) -> str:
    while failure.__cause__:
        failure = failure.__cause__
    return f"{type(failure).__name__}: {' '.join(str(failure).split())[:200]}"


def attempt_in_child(name: str, exporter: str, folder: Path, arguments: Any) -> dict[str, Any]:
    """Forks, so that the libraries load once and a model that runs away takes nothing with it."""
    folder.mkdir(parents=True)
    record: dict[str, Any] = {"name": name, "exporter": exporter, "built": False}
    report = folder / "export.json"
    child = os.fork()
    if child == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CPU, (arguments.cpu_seconds,) * 2)
            resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
            log = os.open(os.devnull, os.O_WRONLY)
            os.dup2(log, 1)
            os.dup2(log, 2)
            try:
                attempt(name, exporter, folder, arguments.plain, record)
            except Exception as failure:
                record["error"] = summary(failure)
            report.write_text(json.dumps(record))
        finally:
            os._exit(0)
    usage = os.wait4(child, 0)[2]
    record |= json.loads(report.read_text()) if report.exists() else {"error": "over its limits"}
    record["cpu_seconds"] = round(usage.ru_utime + usage.ru_stime, 1)
    report.write_text(json.dumps(record))
    return record


def warm_up() -> None:
    """Pays once for what the exporters and transformers import on their first use."""
    transformers_examples.build("BertModel", eager=False)
    example = Example(torch.nn.Linear(3, 3), {"input": torch.ones(2, 3)}, by_keyword=False)
    with tempfile.TemporaryDirectory() as folder:
        for dynamo in (False, True):
            example.export(Path(folder, "model.onnx"), dynamo, 20, dynamic=True)
    gc.freeze()
    gc.set_threshold(100_000)


def jobs() -> list[tuple[str, str]]:
    """Popular architectures first; the slow exporter takes the rest last, in a shuffled order."""
    rest = [f"tv_{name}" for name in torchvision_examples.NAMES] + list(CLASSES)
    rest = [name for name in rest if name not in POPULAR]
    groups = [(POPULAR, "script"), (POPULAR, "dynamo"), (rest, "script")]
    groups.append((random.Random(0).sample(rest, len(rest)), "dynamo"))
    return [(name, exporter) for names, exporter in groups for name in names]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="", help="a regular expression for NAME.EXPORTER")
    parser.add_argument("--cpu-seconds", type=int, default=30, help="the limit for one attempt")
    parser.add_argument(
        "--plain",
        action="store_true",
        help="one sample, and weights as initialised, many of which the exporters then merge",
    )
    arguments = parser.parse_args()
    torch.backends.mha.set_fastpath_enabled(False)  # its fused op has no ONNX form
    warm_up()
    for name, exporter in jobs():
        folder = arguments.folder / f"{name}.{exporter}"
        first = arguments.folder / f"{name}.script" / "export.json"
        unbuilt = first.exists() and not json.loads(first.read_text())["built"]
        if not (folder.exists() or unbuilt) and re.search(arguments.only, folder.name):
            record = attempt_in_child(name, exporter, folder, arguments)
            print(folder.name, record["cpu_seconds"], record["error"] or "exported", flush=True)


if __name__ == "__main__":
    main()
