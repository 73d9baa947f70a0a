#!/usr/bin/env python3
"""Times plugbench beside PyTorch and TensorFlow, in turns, and prints the speed ratio.

    ratio.py vgg16 --batch 16 --want 2      # run from the project's root
    ratio.py resnet50 --batch 16 --want 1.4
    ratio.py vgg16 --batch 16 --precision bf16             # beside PyTorch's autocast
    ratio.py mobilenet_v2 --batch 16 --plugin-dir DIR      # where that example was built

Every peer mode runs once; the fastest then alternates with plugbench. The ratio is the peer's
median step time over plugbench's, so above 1 plugbench is ahead. Exits 1 below --want.
The peers are installed from conda-forge on first use. Run nothing else meanwhile.
"""

import argparse
import hashlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "plugbench-peers"
PACKAGES = {
    "torch": ["python=3.12", "pytorch-cpu", "numpy", "pillow", "safetensors", "cxx-compiler"],
    "tf": ["python=3.12", "tensorflow-cpu"],
    "models": ["python=3.12", "pytorch-cpu>=2.13", "transformers", "safetensors", "cxx-compiler",
               "pillow", "pip"],
    "runtimes": ["python=3.12", "numpy", "onnxruntime=*=*cpu*", "pip"],
    "llama": ["python=3.12", "numpy", "ml_dtypes", "safetensors", "tokenizers", "c-compiler",
              "cxx-compiler", "pip"],
}  # fmt: skip
# OpenVINO comes without its dependencies, since one of them reports usage over the network.
FROM_PYPI = {
    "models": ["onnx", "onnxscript"],
    "runtimes": ["--no-deps", "openvino", "packaging"],
    "llama": [
        "--no-cache-dir",
        "--no-binary",
        "llama-cpp-python",
        "llama-cpp-python>=0.3.38",
        "gguf",
    ],
}
ALL_PEERS = "torch:eager,torch:channels_last,torch:compile,tf:graph,tf:xla"
EXPERIMENTS: dict[str, dict[str, Any]] = {
    "vgg16": {"model": "vgg16", "optimizer": {"type": "sgd", "learning_rate": 0.0001}},
    "resnet18": {"model": "resnet18"},
    "resnet50": {"model": "resnet50"},
    "mobilenet_v2": {"model": "mobilenet_v2"},
    "c3d": {"model": "c3d"},
    "fcn5": {"model": "fcn5"},
    "mlp": {"model": "fused_mlp", "dataset": "image"},
    "hashgrid": {"model": {"type": "fused_mlp", "encoding": "hashgrid"}, "dataset": "image"},
}
AVX2_ONLY = {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2",
             "ATEN_CPU_CAPABILITY": "avx2", "OPENBLAS_CORETYPE": "Haswell"}  # fmt: skip
ONLY_IN_TORCH = {"hashgrid", "resnet18", "resnet50", "mobilenet_v2"}


def for_this_cpu(name: str) -> Path:
    flags = re.search(r"^(flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return CACHE / f"{name}-{hashlib.sha256(flags[0].encode() if flags else b'').hexdigest()[:8]}"


def python_of(peer: str) -> list[str]:
    # llama.cpp is compiled for the CPU that installs it.
    prefix = for_this_cpu(peer) if peer == "llama" else CACHE / peer
    python = ["micromamba", "run", "-p", str(prefix), "python"]
    if not (prefix / "bin/python").exists():
        create = ["micromamba", "create", "-qy", "-p", str(prefix), "-c", "conda-forge"]
        subprocess.run(create + PACKAGES[peer], check=True, stdout=sys.stderr)
        if peer in FROM_PYPI:
            install = [*python, "-m", "pip", "install", "-q"]
            subprocess.run(install + FROM_PYPI[peer], check=True, stdout=sys.stderr)
    return python


def compile_cache() -> Path:
    """torch.compile reuses code generated for another CPU, and then computes garbage."""
    return for_this_cpu("inductor")


def time_peer(name: str, args: argparse.Namespace) -> dict[str, Any] | None:
    peer, mode = name.split(":")
    command = [*python_of(peer), str(HERE / f"{peer}_peer.py"), args.workload, "--modes", mode]
    command += ["--batch", str(args.batch), "--phase", args.phase, "--seconds", str(args.seconds)]
    command += ["--precision", args.precision] if peer == "torch" else []
    environment = os.environ | {"TORCHINDUCTOR_CACHE_DIR": str(compile_cache())}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        print(f"{name} failed: {done.stderr.strip()[-200:]}", file=sys.stderr)
        return None
    run: dict[str, Any] = json.loads(done.stdout.splitlines()[-1])
    return run


def time_plugbench(args: argparse.Namespace) -> dict[str, Any]:
    experiment = EXPERIMENTS[args.workload] | {
        "name": "ratio", "device": "cpu", "precision": args.precision, "phase": args.phase,
        "batch_size": args.batch, "measure": {"repeats": 1, "seconds": args.seconds},
    }  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "ratio.yaml"), Path(folder, "out")
        file.write_text(json.dumps(experiment))
        command = [args.plugbench, "run", file, "--out", out]
        command += ["--plugin-dir", args.plugin_dir] if args.plugin_dir else []
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        case = json.loads((out / "results.json").read_text())["cases"][0]
    return {
        "parameters": case["parameters"],
        "step_seconds": args.batch / case["samples_per_second"]["mean"],
        "peak_host_mib": case["peak_memory_bytes"]["host"] // 2**20,
    }


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workload", choices=EXPERIMENTS)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--phase", choices=["train", "infer"], default="train")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    parser.add_argument(
        "--peers", default=ALL_PEERS, help="a shorter list, once you know the fastest"
    )
    parser.add_argument("--avx2", action="store_true", help="holds both sides' libraries to it")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--want", type=float, default=0)
    parser.add_argument("--plugbench", default="build/bin/plugbench")
    parser.add_argument("--plugin-dir", help="for a model that is not bundled")
    args = parser.parse_args()

    os.environ.update(AVX2_ONLY if args.avx2 else {})
    peers = args.peers.split(",")
    if args.workload in ONLY_IN_TORCH or args.precision == "bf16":
        peers = [name for name in peers if name.startswith("torch:")]
        print(f"only PyTorch has {args.workload} in {args.precision}", file=sys.stderr)

    ours = [time_plugbench(args)]
    screened = {name: run for name in peers if (run := time_peer(name, args))}
    if not screened:
        sys.exit("no peer ran")
    for name, run in screened.items():
        print(
            f"{name:20} {run['step_seconds']:10.4f} s/step {run['peak_host_mib']:7} MiB", flush=True
        )
        if run["parameters"] != ours[0]["parameters"]:
            sys.exit(
                f"different models: {run['parameters']} parameters against {ours[0]['parameters']}"
            )

    fastest = min(screened, key=lambda name: screened[name]["step_seconds"])
    theirs = [screened[fastest]]
    for _ in range(args.rounds - 1):
        ours.append(time_plugbench(args))
        theirs.append(time_peer(fastest, args) or sys.exit(f"{fastest} stopped working"))

    our_step, their_step = (
        statistics.median(r["step_seconds"] for r in runs) for runs in (ours, theirs)
    )
    memory = ours[0]["peak_host_mib"] / min(run["peak_host_mib"] for run in screened.values())
    ratio = their_step / our_step
    print(
        f"{args.workload} {args.phase} batch {args.batch}: {ratio:.2f}x {fastest} "
        f"({our_step:.4f} against {their_step:.4f} s/step); {memory:.2f}x the leanest peer's memory"
    )
    return int(ratio < args.want)


if __name__ == "__main__":
    sys.exit(main())
