#!/usr/bin/env python3
"""Times plugbench beside its peers on public models, in turns, and prints the speed ratio.

    model_ratio.py gpt2 --job train --batch 4 --tokens 256 --want 1.3
    model_ratio.py smollm2 --job decode --batch 1 --tokens 128
    model_ratio.py smollm2 --job decode --batch 1 --storage int4 --divergence
    model_ratio.py resnet50.onnx --batch 1

A Hugging Face folder runs beside PyTorch, eager and compiled; an ONNX file beside ONNX Runtime and
OpenVINO. With --storage the peer is llama.cpp, in Q8_0 for int8 and Q4_0 for int4. Above 1
plugbench is ahead of the fastest. Run nothing else meanwhile.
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
# Writes one batch for each side, under the names of the file's inputs.
INPUTS = """
import sys, numpy as np, safetensors.numpy
name, batch, tokens, stem = sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), sys.argv[4]
random = np.random.default_rng(0)
ids = random.integers(1000, 30000, (batch, tokens))
if name == "minilm.onnx":
    fields = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
elif name.endswith(".onnx"):
    fields = {"input": random.random((batch, 3, 224, 224), np.float32)}
else:
    fields = {"input": ids, "target": np.ascontiguousarray(np.roll(ids, -1, 1))}
np.savez(stem + ".npz", **fields)
safetensors.numpy.save_file(fields, stem + ".safetensors")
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


def time_peer(peer: str, path: str, stem: Path, args: argparse.Namespace) -> Timing:
    if peer.startswith("torch:"):
        command = [
            *python_of("models"),
            HERE / "transformers_peer.py",
            path,
            args.job,
            peer.removeprefix("torch:"),
        ]
        command += ["--batch", args.batch, "--tokens", args.tokens, "--new-tokens", NEW_TOKENS]
        command += ["--autocast"] if args.precision == "bf16" else []
    elif peer.startswith("llama:"):
        python = python_of("llama")
        file = output_of([*python, HERE / "gguf_file.py", path, args.storage]).splitlines()[-1]
        command = [*python, HERE / "llama_peer.py", file, args.job, peer.removeprefix("llama:")]
        command += ["--tokens", args.tokens, "--new-tokens", NEW_TOKENS]
    else:
        command = [*python_of("runtimes"), HERE / "onnx_peer.py", path, peer, f"{stem}.npz"]
    timing: Timing = json.loads(output_of([*command, "--seconds", args.seconds]).splitlines()[-1])
    return timing


def time_plugbench(path: str, stem: Path, args: argparse.Namespace) -> Timing:
    model: dict[str, Any] = {"type": "onnx" if args.job == "infer" else "huggingface", "path": path}
    experiment: dict[str, Any] = {
        "name": "ratio", "model": model, "device": "cpu", "precision": args.precision,
        "phase": args.job, "batch_size": args.batch,
        "dataset": {"type": "tensors", "path": f"{stem}.safetensors"},
        "pipeline": {"mode": "resident"}, "measure": {"repeats": 1, "seconds": args.seconds},
    }  # fmt: skip
    if args.storage:
        model["storage"] = args.storage
    if args.job == "train":
        model["dropout"] = 0
        experiment["optimizer"] = {
            "type": "adam",
            "learning_rate": 1e-4,
            "weight_decay": 0.01,
            "decoupled": True,
        }
    elif args.job != "infer":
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


def diverges_more(path: str, args: argparse.Namespace) -> bool:
    command = [*python_of("llama"), HERE / "llama_divergence.py", path, args.storage]
    sides = json.loads(output_of([*command, "--plugbench", args.plugbench]).splitlines()[-1])
    for name, side in sides.items():
        print(
            f"{name:20} KL divergence {side['kl_divergence']:.5f}, "
            f"{side['same_top_token_fraction']:.1%} of top tokens the same"
        )
    return bool(sides["plugbench"]["kl_divergence"] > sides["llama.cpp"]["kl_divergence"])


def compare(args: argparse.Namespace, stem: Path) -> int:
    path = output_of([*python_of("models"), HERE / "model_files.py", args.model]).splitlines()[-1]
    output_of([*python_of("models"), "-c", INPUTS, args.model, args.batch, args.tokens, stem])
    ours = [] if args.peers_only else [time_plugbench(path, stem, args)]
    peers = "onnxruntime,openvino" if args.job == "infer" else "torch:eager,torch:compile"
    peers = args.peers or ("llama:plain,llama:flash" if args.storage else peers)
    screened = {peer: time_peer(peer, path, stem, args) for peer in peers.split(",")}
    for peer, run in screened.items():
        idle = f", {run['python_mib']} of them Python's" if "python_mib" in run else ""
        print(f"{peer:20} {run['seconds']:10.5f} s {run['peak_host_mib']:7} MiB{idle}", flush=True)
    if args.peers_only:
        return 0

    fastest = min(screened, key=lambda peer: screened[peer]["seconds"])
    theirs = [screened[fastest]]
    for _ in range(args.rounds - 1):
        ours.append(time_plugbench(path, stem, args))
        theirs.append(time_peer(fastest, path, stem, args))
    our_time, their_time = (
        statistics.median(run["seconds"] for run in runs) for runs in (ours, theirs)
    )
    memory = ours[0]["peak_host_mib"] / min(run["peak_host_mib"] for run in screened.values())
    print(
        f"{args.model} {args.job} batch {args.batch}: {their_time / our_time:.2f}x {fastest} "
        f"({our_time:.5f} against {their_time:.5f} s); "
        f"{ours[0]['peak_host_mib']} MiB, {memory:.2f}x the leanest peer's memory"
    )
    loses_more = args.divergence and diverges_more(path, args)
    return int(their_time / our_time < args.want or loses_more)


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("model", help="a name that model_files.py knows")
    parser.add_argument("--job", choices=["infer", "train", "prefill", "decode"], default="infer")
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument("--storage", choices=["int8", "int4"])
    parser.add_argument("--divergence", action="store_true", help="fails if ours is the greater")
    parser.add_argument("--peers", help="a shorter list, once you know the fastest")
    parser.add_argument("--peers-only", action="store_true")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--want", type=float, default=0)
    parser.add_argument("--plugbench", default="build/bin/plugbench")
    args = parser.parse_args()
    if args.model.endswith(".onnx") != (args.job == "infer"):
        parser.error("an ONNX file takes --job infer, and a language model one of the others")
    if args.precision == "bf16" and args.job != "train":
        parser.error("--precision bf16 takes --job train")
    if args.storage and (args.job not in ("prefill", "decode") or args.batch != 1):
        parser.error("--storage takes --job prefill or decode, and --batch 1")
    if args.divergence and not args.storage:
        parser.error("--divergence needs --storage")
    with tempfile.TemporaryDirectory() as folder:
        return compare(args, Path(folder, "inputs"))


if __name__ == "__main__":
    sys.exit(main())
