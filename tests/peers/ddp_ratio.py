#!/usr/bin/env python3
"""Times fcn5 on one replica and on several, and PyTorch's DistributedDataParallel, in turns.

    ddp_ratio.py --want-scaling 1.7 --want 0.95      # run from the project's root

Each replica has one thread. The ratios are of the median rates. Exits 1 below either wish.
PyTorch is installed from conda-forge on first use. Run nothing else meanwhile.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import ratio


def time_plugbench(replicas: int, args: argparse.Namespace) -> dict[str, Any]:
    experiment = {
        "model": "fcn5", "device": "cpu", "threads": 1, "replicas": replicas,
        "batch_size": args.batch, "measure": {"repeats": 1, "seconds": args.seconds},
    }  # fmt: skip
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "ratio.yaml"), Path(folder, "out")
        file.write_text(json.dumps(experiment))
        subprocess.run([args.plugbench, "run", file, "--out", out], check=True, capture_output=True)
        case = json.loads((out / "results.json").read_text())["cases"][0]
    return {
        "parameters": case["parameters"],
        "samples_per_second": case["samples_per_second"]["mean"],
    }


def time_peer(replicas: int, args: argparse.Namespace) -> dict[str, Any]:
    command = [*ratio.python_of("torch"), "-B", str(Path(__file__).with_name("ddp_peer.py"))]
    command += [f"--replicas={replicas}", f"--batch={args.batch}", f"--seconds={args.seconds}"]
    run: dict[str, Any] = json.loads(subprocess.check_output(command).splitlines()[-1])
    return run


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--batch", type=int, default=1024)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--want", type=float, default=0, help="against PyTorch")
    parser.add_argument("--want-scaling", type=float, default=0, help="against one replica")
    parser.add_argument("--plugbench", default="build/bin/plugbench")
    args = parser.parse_args()

    sides = [(time_plugbench, 1), (time_plugbench, args.replicas), (time_peer, args.replicas)]
    rounds = [[timer(count, args) for timer, count in sides] for _ in range(args.rounds)]
    if len({run["parameters"] for run in rounds[0]}) != 1:
        sys.exit(f"different models: {rounds[0]}")
    one, ours, theirs = (
        statistics.median(run["samples_per_second"] for run in runs)
        for runs in zip(*rounds, strict=True)
    )
    print(
        f"fcn5, {args.replicas} replicas of {args.batch}: {ours:.0f} samples/s; "
        f"{ours / one:.2f}x one replica ({one:.0f}); {ours / theirs:.2f}x PyTorch ({theirs:.0f})"
    )
    return int(ours / one < args.want_scaling or ours / theirs < args.want)


if __name__ == "__main__":
    sys.exit(main())
