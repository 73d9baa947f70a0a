#!/usr/bin/env python3
"""Times plugbench beside PyTorch on one GPU, and prints the speed ratio for each workload.

    gpu_ratio.py --out DIR -- build/bin/plugbench    # needs PyTorch and transformers

The ratio is the step time of PyTorch's fastest mode over plugbench's, so above 1 plugbench is
ahead. Exits 1 when a workload's first row falls short of the goal, or lacks a side or a mode.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from paced_peer import Failure, PacedPeer
from ratio import EXPERIMENTS

HERE = Path(__file__).resolve().parent
SECONDS = 1
GOAL = 1.2
# Every row gets a mode before any gets the next, so that time runs out on the least telling.
MODES = ("graph", "compile_graph", "eager", "compile")
MOST_SECONDS_FOR_ONE = 150
SMALL_INPUTS = {
    "vgg16": [3, 32, 32],
    "c3d": [3, 2, 8, 8],
    "conv1d": [8, 100],
    "resnet50": [3, 64, 64],
}
CONV1D = {"model": "conv1d", "pipeline": {"mode": "resident"}}
TRANSFORMERS = ("gpt2", "llama", "bert", "vit")
NEW_TOKENS = 128
TINY_TRANSFORMER = {"layers": 1, "width": 24, "heads": 3, "mlp_width": 16}


@dataclass(frozen=True)
class Workload:
    name: str
    batch: int
    precision: str
    phase: str = "train"
    tokens: int = 0  # in a sample or a prompt

    def __str__(self) -> str:
        stage = f" {self.phase}" if self.phase in ("prefill", "decode") else ""
        return f"{self.name}{stage} batch {self.batch} {self.precision}"


# One row of each workload, and then more rows for as long as there is time.
FIRST_ROWS = (
    Workload("fcn5", 1024, "fp32"),
    Workload("mlp", 2**18, "fp16"),
    Workload("vgg16", 64, "bf16"),
    Workload("c3d", 10, "bf16"),
    Workload("conv1d", 128, "tf32", "infer"),
    Workload("hashgrid", 2**18, "fp16"),
    Workload("resnet50", 64, "bf16"),
    Workload("gpt2", 8, "bf16", tokens=1024),
    Workload("llama", 1, "bf16", "decode", 128),
    Workload("llama", 1, "bf16", "prefill", 512),
    Workload("bert", 64, "bf16", tokens=128),
    Workload("vit", 64, "bf16"),
)
MORE_ROWS = (
    Workload("fcn5", 1024, "bf16"),
    Workload("vgg16", 64, "tf32"),
    Workload("vgg16", 64, "fp32"),
    Workload("c3d", 10, "tf32"),
    Workload("vgg16", 64, "fp16"),
)


def output_of(command: list[str], log: Path, args: argparse.Namespace) -> str:
    deadline, limit = args.end, args.deadline if args.emulated else MOST_SECONDS_FOR_ONE
    with log.open("w") as file:
        try:
            seconds = max(min(deadline - time.monotonic(), limit), 0.001)
            done = subprocess.run(command, stdout=file, stderr=file, timeout=seconds, check=False)
        except subprocess.TimeoutExpired:
            raise Failure("out of time") from None
    if done.returncode:
        raise Failure(f"exit code {done.returncode}; see {log.name}")
    return log.read_text(errors="replace")


def experiment_of(workload: Workload, emulated: bool) -> dict[str, Any]:
    if workload.name not in TRANSFORMERS:
        return (EXPERIMENTS | {"conv1d": CONV1D})[workload.name]
    model: dict[str, Any] = {"type": workload.name} | (TINY_TRANSFORMER if emulated else {})
    if workload.tokens:
        model["sequence_length"] = workload.tokens
    if workload.name == "bert":
        model["labels"] = 2
    if workload.phase == "train":
        return {"model": model}
    model["new_tokens"] = 1 if workload.phase == "prefill" else 3 if emulated else NEW_TOKENS
    return {"model": model, "phase": "generate"}


def time_plugbench(workload: Workload, args: argparse.Namespace, stem: Path) -> float:
    length = {"warmup_steps": 0, "steps": 1} if args.emulated else {"seconds": SECONDS}
    experiment = experiment_of(workload, args.emulated) | {
        "device": "cuda",
        "precision": workload.precision,
        "batch_size": workload.batch,
        "measure": {"repeats": 1, "evaluate": False} | length,
    }
    if args.emulated and workload.name in SMALL_INPUTS:
        experiment["dataset"] = {"type": "synthetic", "shape": SMALL_INPUTS[workload.name]}
    file = stem.with_suffix(".yaml")
    file.write_text(json.dumps(experiment))
    command = [*args.plugbench, "run", str(file), "--out", str(stem)]
    output_of(command, stem.with_suffix(".log"), args)
    case = json.loads((stem / "results.json").read_text())["cases"][0]
    if not case["verified"]:
        raise Failure("it was not verified")
    if workload.phase == "decode":
        return workload.batch / float(case["metrics"]["decode_tokens_per_second"])
    return workload.batch / float(case["samples_per_second"]["mean"])


def peer_command(workload: Workload, emulated: bool) -> list[str]:
    peer = "torch_transformers.py" if workload.name in TRANSFORMERS else "torch_peer.py"
    command = [sys.executable, "-B", str(HERE / peer), workload.name]
    command += ["--batch", str(workload.batch), "--phase", workload.phase]
    if workload.name in TRANSFORMERS:
        command += ["--tokens", str(workload.tokens or 1)]
        command += ["--new-tokens", "3" if emulated else str(NEW_TOKENS)]
        command += ["--layers", "1"] if emulated else []
    if emulated:
        return [*command, "--seconds", "0"]
    command += ["--device", "cuda", "--precision", workload.precision]
    return [*command, "--seconds", str(SECONDS)]


@dataclass
class Row:
    """Seconds for a step, and why others are missing."""

    workload: Workload
    ours: float | None = None
    theirs: dict[str, float] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    peer: PacedPeer | None = None

    def stem(self, args: argparse.Namespace) -> Path:
        return Path(args.out, str(self.workload).replace(" ", "-"))

    def time_ours(self, args: argparse.Namespace) -> None:
        try:
            self.ours = time_plugbench(self.workload, args, self.stem(args))
        except Failure as failure:
            self.failures["plugbench"] = str(failure)

    def start_peer(self, modes: list[str], args: argparse.Namespace) -> None:
        """Anew after a failure, because a capture that fails spoils its context."""
        if self.peer is None:
            log = self.stem(args).with_suffix(".torch.log")
            self.peer = PacedPeer(peer_command(self.workload, args.emulated), modes, log, args.end)
            self.follow_peer(modes[0], PacedPeer.wait)

    def follow_peer(
        self, mode: str, stage: Callable[[PacedPeer], float | None] = PacedPeer.advance
    ) -> None:
        try:
            if self.peer and (rate := stage(self.peer)):
                self.theirs[mode] = self.workload.batch / rate
        except Failure as failure:
            self.failures[mode] = str(failure)
            self.stop_peer()

    def stop_peer(self) -> None:
        if self.peer:
            self.peer.close()
        self.peer = None

    def ratio(self) -> float:
        return min(self.theirs.values(), default=0) / (self.ours or 1)

    def text(self, emulated: bool) -> str:
        parts = []
        if emulated and not self.failures:
            parts.append(
                "emulated; both sides ran, PyTorch's on the CPU, and no times are reported"
            )
        if self.ours and not emulated:
            parts.append(f"{self.ours * 1000:.3f} ms a step")
        if self.ours and self.theirs and not emulated:
            bound = "at most " if len(self.theirs) < len(MODES) else ""
            modes = ", ".join(f"{mode} {each * 1000:.3f}" for mode, each in self.theirs.items())
            parts.append(f"{bound}{self.ratio():.2f}x PyTorch's fastest of {modes} ms")
        parts += [f"{side} not timed: {why}" for side, why in self.failures.items()]
        return f"{self.workload}: {'; '.join(parts)}"


def report(row: Row, args: argparse.Namespace) -> None:
    print(row.text(args.emulated), flush=True)
    if args.summary:
        with args.summary.open("a") as summary:
            print(f"    {row.text(args.emulated)}", file=summary)


def measure(workloads: Sequence[Workload], args: argparse.Namespace) -> list[Row]:
    """Prints a row again after each mode, so that the last of its lines is the fullest."""
    rows = [
        Row(
            replace(workload, batch=1, tokens=min(workload.tokens, 9))
            if args.emulated
            else workload
        )
        for workload in workloads
        if not args.only or workload.name in args.only
    ]
    modes = ["eager"] if args.emulated else list(MODES)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for i, mode in enumerate(modes):
            list(pool.map(partial(Row.start_peer, modes=modes[i:], args=args), rows))
            # The other modes are built alone, since cuDNN times its algorithms in them.
            if mode.startswith("compile"):
                list(pool.map(partial(Row.follow_peer, mode=mode), rows))
            for row in rows:
                if i == 0:
                    row.time_ours(args)
                if not mode.startswith("compile"):
                    row.follow_peer(mode)
                row.follow_peer(mode)
                report(row, args)
    for row in rows:
        row.stop_peer()
    return rows


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="for the logs and the results")
    parser.add_argument("--summary", type=Path, help="a file to which each row is also appended")
    parser.add_argument("--only", nargs="+", choices=sorted({row.name for row in FIRST_ROWS}))
    parser.add_argument("--deadline", type=float, default=3600, help="seconds for all the work")
    parser.add_argument("--emulated", action="store_true", help="small batches, and no times")
    parser.add_argument("plugbench", nargs="+", help="the command that starts it")
    args = parser.parse_args()
    args.end = time.monotonic() + args.deadline
    args.out.mkdir(parents=True, exist_ok=True)

    rows = measure(FIRST_ROWS, args)
    if not args.emulated and time.monotonic() < args.end:
        measure(MORE_ROWS, args)
    return int(any(row.failures or (row.ratio() < GOAL and not args.emulated) for row in rows))


if __name__ == "__main__":
    sys.exit(main())
