#!/usr/bin/env python3
"""Times plugbench beside PyTorch on public language models, in turns, and prints the speed ratio.

    model_ratio.py gpt2 --job train --batch 4 --tokens 256 --want 1.3
    model_ratio.py smollm2 --job decode --batch 1 --tokens 128

PyTorch runs the `transformers` library's model, eager and compiled. All compute in fp32. Above 1
plugbench is ahead of the faster. Run nothing else meanwhile.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from ratio import HERE, compile_cache, python_of

NEW_TOKENS = 64
Timing = dict[str, float]
HUB = {
    "gpt2": "openai-community/gpt2",
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
# Prints the model's folder, and writes one batch for plugbench.
PREPARE = """
import sys, huggingface_hub, numpy as np, safetensors.numpy
name, batch, tokens, file = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
ids = np.random.default_rng(0).integers(1000, 30000, (batch, tokens))
safetensors.numpy.save_file({"input": ids, "target": np.roll(ids, -1, 1)}, file)
print(huggingface_hub.snapshot_download(name, allow_patterns=["config.json", "model.safetensors"]))
"""


def output_of(command: list[Any]) -> str:
    environment = os.environ | {
        "TORCHINDUCTOR_CACHE_DIR": str(compile_cache()),
        "PYTHONDONTWRITEBYTECODE": "1",
    }
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment, check=False
    )
    if done.returncode:
        sys.exit(f"failed: {done.stderr.strip()[-300:]!r}")
    return done.stdout


def time_peer(peer: str, path: str, args: argparse.Namespace) -> Timing:
    command = [*python_of("models"), HERE / "transformers_peer.py", path, args.job]
    command += [peer.removeprefix("torch:"), "--batch", args.batch, "--tokens", args.tokens]
    command += ["--new-tokens", NEW_TOKENS, "--seconds", args.seconds]
    timing: Timing = json.loads(output_of(command).splitlines()[-1])
    return timing


def time_plugbench(path: str, inputs: Path, args: argparse.Namespace) -> Timing:
    model: dict[str, Any] = {"type": "huggingface", "path": path}
    experiment: dict[str, Any] = {
        "name": "ratio", "model": model, "device": "cpu", "precision": "fp32", "phase": args.job,
        "batch_size": args.batch, "dataset": {"type": "tensors", "path": str(inputs)},
        "pipeline": {"mode": "resident"}, "measure": {"repeats": 1, "seconds": args.seconds},
    }  # fmt: skip
    if args.job == "train":
        model["dropout"] = 0
        experiment["optimizer"] = {
            "type": "adam",
            "learning_rate": 1e-4,
            "weight_decay": 0.01,
            "decoupled": True,
        }
    else:
        experiment["phase"], model["new_tokens"] = (
            "generate",
            NEW_TOKENS if args.job == "decode" else 1,
        )
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "ratio.yaml"), Path(folder, "out")
        file.write_text(json.dumps(experiment))
        output_of([args.plugbench, "run", file, "--out", out])
        case = json.loads((out / "results.json").read_text())["cases"][0]
    rate = (
        case["metrics"]["decode_tokens_per_second"]
        if args.job == "decode"
        else case["samples_per_second"]["mean"]
    )
    return {
        "seconds": args.batch / rate,
        "peak_host_mib": case["peak_memory_bytes"]["host"] // 2**20,
    }


def compare(args: argparse.Namespace, inputs: Path) -> int:
    prepare = [
        *python_of("models"),
        "-c",
        PREPARE,
        HUB[args.model],
        args.batch,
        args.tokens,
        inputs,
    ]
    path = output_of(prepare).splitlines()[-1]
    ours = [] if args.peers_only else [time_plugbench(path, inputs, args)]
    screened = {peer: time_peer(peer, path, args) for peer in args.peers.split(",")}
    for peer, run in screened.items():
        print(f"{peer:20} {run['seconds']:10.4f} s {run['peak_host_mib']:7} MiB", flush=True)
    if args.peers_only:
        return 0

    fastest = min(screened, key=lambda peer: screened[peer]["seconds"])
    theirs = [screened[fastest]]
    for _ in range(args.rounds - 1):
        ours.append(time_plugbench(path, inputs, args))
        theirs.append(time_peer(fastest, path, args))
    our_time, their_time = (
        statistics.median(run["seconds"] for run in runs) for runs in (ours, theirs)
    )
    memory = ours[0]["peak_host_mib"] / min(run["peak_host_mib"] for run in screened.values())
    print(
        f"{args.model} {args.job} batch {args.batch}: {their_time / our_time:.2f}x {fastest} "
        f"({our_time:.4f} against {their_time:.4f} s); {memory:.2f}x the leanest peer's memory"
    )
    return int(their_time / our_time < args.want)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", choices=HUB)
    parser.add_argument("--job", choices=["train", "prefill", "decode"], required=True)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument(
        "--peers",
        default="torch:eager,torch:compile",
        help="a shorter list, once you know the fastest",
    )
    parser.add_argument("--peers-only", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--want", type=float, default=0)
    parser.add_argument("--plugbench", default="build/bin/plugbench")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        return compare(args, Path(folder, "inputs.safetensors"))


if __name__ == "__main__":
    sys.exit(main())
