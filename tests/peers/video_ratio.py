#!/usr/bin/env python3
"""Times the ucf101 dataset beside a Python loop over OpenCV, in turns, on the same clips.

    video_ratio.py ~/data/UCF-101 --want 1.3      # run from the project's root
    video_ratio.py ~/data/UCF-101 --memory        # peak memory, at 1 and 10 times the list's length

Takes the videos in the class folders of ROOT. plugbench loads them on one thread, in `direct` mode,
and its time is the steps' wait for input. OpenCV runs with one thread and with its own choice, and
the faster counts. The ratio is of the median rates, so above 1 plugbench is ahead. Exits 1 below
--want. OpenCV is installed from conda-forge on first use. Run nothing else meanwhile.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ratio

OPENCV = ["python=3.12", "py-opencv=*=headless*", "numpy"]
BATCH = 10
WARMUP_STEPS = 2
OFFICIAL_LENGTH = 9537


@dataclass(frozen=True)
class Random:
    """The generator of plugbench/random.hpp."""

    key: int
    INCREMENT = 0x9E3779B97F4A7C15

    @staticmethod
    def mix(value: int) -> int:
        value %= 2**64
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
        return value ^ value >> 31

    @classmethod
    def seeded(cls, seed: int) -> "Random":
        return cls(cls.mix(seed + cls.INCREMENT))

    def bits(self, index: int) -> int:
        return self.mix(self.key + index * self.INCREMENT)

    def fork(self, *numbers: int) -> "Random":
        return self.seeded(~self.bits(numbers[0])).fork(*numbers[1:]) if numbers else self


def clip_of(sample: int, video: Path) -> tuple[str, int, int, int]:
    """What plugins/datasets/video/clips.cpp draws for a sample in the first epoch of seed 0."""
    draw = Random.seeded(0).fork(*b"training clips", 0, sample, 0)
    left, top = ((draw.bits(index) >> 40) * places >> 24 for index, places in ((1, 49), (2, 9)))
    return str(video), draw.bits(0), left, top


def write_lists(folder: Path, videos: list[Path], length: int) -> list[Path]:
    listed = list(itertools.islice(itertools.cycle(videos), length))
    classes = enumerate(sorted({video.parent.name for video in listed}), 1)
    (folder / "classInd.txt").write_text("".join(f"{label} {name}\n" for label, name in classes))
    (folder / "trainlist01.txt").write_text("".join(f"{v.parent.name}/{v.name}\n" for v in listed))
    return listed


def run_plugbench(args: argparse.Namespace, folder: Path, pipeline: dict[str, Any]) -> Any:
    steps = args.clips // BATCH
    experiment = {
        "model": {"type": "fcn", "hidden": [1]},
        "dataset": {"type": "ucf101", "root": str(args.root), "lists": str(folder)},
        "device": "cpu", "threads": 1, "batch_size": BATCH, "pipeline": pipeline,
        "measure": {"repeats": 1, "warmup_steps": WARMUP_STEPS, "steps": steps, "evaluate": False},
    }  # fmt: skip
    file = folder / "video.yaml"
    file.write_text(json.dumps(experiment))
    with tempfile.TemporaryDirectory() as parent:
        out = Path(parent, "out")
        command = [args.plugbench, "run", str(file), "--out", str(out)]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            sys.exit(f"plugbench failed:\n{done.stderr}{done.stdout}")
        return json.loads((out / "results.json").read_text())["cases"][0]


def time_plugbench(args: argparse.Namespace, folder: Path) -> float:
    case = run_plugbench(args, folder, {"mode": "direct", "shuffle": False})
    return float(case["samples_per_second"]["mean"] / case["metrics"]["input_wait_fraction"])


def time_opencv(clips: Path, threads: int) -> tuple[str, float]:
    command = [*ratio.python_of("opencv"), str(ratio.HERE / "opencv_peer.py"), str(clips)]
    command += ["--threads", str(threads), "--warmup", str(WARMUP_STEPS * BATCH)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"OpenCV failed: {done.stderr.strip()[-400:]}")
    run = json.loads(done.stdout.splitlines()[-1])
    return f"{run['peer']}, threads {threads or 'auto'}", run["clips_per_second"]


def compare_speed(args: argparse.Namespace, folder: Path, videos: list[Path]) -> float:
    listed = write_lists(folder, videos, (WARMUP_STEPS + args.clips // BATCH) * BATCH)
    clips = folder / "clips.json"
    clips.write_text(json.dumps([clip_of(sample, video) for sample, video in enumerate(listed)]))
    rates: dict[str, list[float]] = {}
    for _ in range(args.rounds):
        ours = ("plugbench", time_plugbench(args, folder))
        for name, rate in (ours, time_opencv(clips, 1), time_opencv(clips, 0)):
            rates.setdefault(name, []).append(rate)
    for name, each in rates.items():
        print(f"{name:32}{statistics.median(each):8.1f} clips/s   {[round(one) for one in each]}")
    return statistics.median(rates.pop("plugbench")) / max(map(statistics.median, rates.values()))


def print_memory(args: argparse.Namespace, folder: Path, videos: list[Path]) -> None:
    for length in (OFFICIAL_LENGTH, 10 * OFFICIAL_LENGTH):
        write_lists(folder, videos, length)
        case = run_plugbench(args, folder, {"mode": "prefetch", "workers": 4, "depth": 5})
        print(f"{length:6} videos listed: {case['peak_memory_bytes']['host'] / 2**20:.1f} MiB")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("root", type=lambda text: Path(text).resolve())
    parser.add_argument("--clips", type=int, default=600, help="timed in each round")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--want", type=float, default=0)
    parser.add_argument("--memory", action="store_true")
    parser.add_argument("--plugbench", default="build/bin/plugbench")
    args = parser.parse_args()
    if args.clips < BATCH or args.rounds < 1:
        parser.error(f"--clips must be at least {BATCH}, and --rounds at least 1")
    # Mixed, so that the first few hundred of the whole set are of many classes.
    videos = sorted(args.root.glob("*/*.avi"), key=lambda video: video.name[::-1])
    if not videos:
        parser.error(f"{args.root} holds no Class/video.avi")

    ratio.PACKAGES["opencv"] = OPENCV
    with tempfile.TemporaryDirectory() as folder:
        if args.memory:
            print_memory(args, Path(folder), videos)
            return 0
        speed = compare_speed(args, Path(folder), videos)
    print(f"speed {speed:.2f}x")
    return int(speed < args.want)


if __name__ == "__main__":
    sys.exit(main())
