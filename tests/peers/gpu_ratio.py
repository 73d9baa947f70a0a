#!/usr/bin/env python3
"""Times plugbench beside PyTorch on one GPU, and prints the speed ratio for each workload.

    gpu_ratio.py     # run from the project's root, with a Python that has PyTorch

The ratio is the step time of PyTorch's fastest mode over plugbench's, so above 1 plugbench is
ahead. Exits 1 when a side fails, or when a workload that has a goal falls short of it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from ratio import EXPERIMENTS

PEER = Path(__file__).resolve().parent / "torch_peer.py"
SECONDS = 2


@dataclass(frozen=True)
class Workload:
    name: str
    batch: int
    precision: str
    goal: float = 0


# Those with a goal come first, in case the time runs out.
WORKLOADS = (
    Workload("vgg16", 64, "bf16", goal=1),
    Workload("fcn5", 1024, "fp32", goal=1),
    Workload("mlp", 2**18, "fp16", goal=3),
    Workload("fcn5", 1024, "bf16"),
    Workload("vgg16", 64, "tf32"),
    Workload("vgg16", 64, "fp16"),
    Workload("vgg16", 64, "fp32"),
)


def output_of(command: list[str], deadline: float, environment: dict[str, str]) -> str:
    seconds = max(deadline - time.monotonic(), 0.001)
    done = subprocess.run(
        command, capture_output=True, text=True, env=environment, timeout=seconds, check=False
    )
    if done.returncode:
        raise RuntimeError((done.stdout + done.stderr).strip()[-400:])
    return done.stdout


def time_plugbench(workload: Workload, args: argparse.Namespace, deadline: float) -> float:
    experiment = EXPERIMENTS[workload.name] | {
        "device": "cuda",
        "precision": workload.precision,
        "batch_size": workload.batch,
        "measure": {"repeats": 1, "seconds": SECONDS},
    }
    environment = dict(os.environ)
    if args.library_path:
        environment["LD_LIBRARY_PATH"] = args.library_path
    with tempfile.TemporaryDirectory() as folder:
        file, out = Path(folder, "ratio.yaml"), Path(folder, "out")
        file.write_text(json.dumps(experiment))
        output_of([args.plugbench, "run", str(file), "--out", str(out)], deadline, environment)
        case = json.loads((out / "results.json").read_text())["cases"][0]
    return workload.batch / float(case["samples_per_second"]["mean"])


def time_torch(workload: Workload, deadline: float) -> tuple[float, str]:
    command = [sys.executable, str(PEER), workload.name, "--device", "cuda"]
    command += ["--batch", str(workload.batch), "--precision", workload.precision]
    command += ["--seconds", str(SECONDS)]
    lines = output_of(command, deadline, dict(os.environ)).splitlines()
    runs = [json.loads(line) for line in lines if line.startswith("{")]
    return min((float(run["step_seconds"]), str(run["mode"])) for run in runs)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plugbench", default="build/bin/plugbench")
    parser.add_argument("--library-path", help="LD_LIBRARY_PATH for plugbench alone")
    parser.add_argument("--deadline", type=float, default=3600, help="seconds for all the work")
    args = parser.parse_args()
    deadline = time.monotonic() + args.deadline

    failed = False
    for workload in WORKLOADS:
        print(f"{workload.name} batch {workload.batch} {workload.precision}: ", end="", flush=True)
        try:
            ours = time_plugbench(workload, args, deadline)
            print(f"{ours * 1000:.3f} ms a step; ", end="", flush=True)
            theirs, mode = time_torch(workload, deadline)
            print(f"{theirs / ours:.2f}x PyTorch {mode} ({theirs * 1000:.3f} ms)", flush=True)
            failed |= theirs / ours < workload.goal
        except subprocess.TimeoutExpired:
            print("no ratio: out of time", flush=True)
            failed |= workload.goal > 0
        except RuntimeError as error:
            print(f"failed: {error}", flush=True)
            failed = True
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
