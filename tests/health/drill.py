#!/usr/bin/env python3
"""Plants slowness, and checks what `plugbench health` says. It needs a machine that is quiet.

    PLUGBENCH=build/bin/plugbench tests/health/drill.py [DRILL...]

Without a name it runs them all. `fleet` needs root, and `./dev test` builds the plugin for `late`.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from cluster import Cluster

PROGRAM = Path(os.environ["PLUGBENCH"]).resolve()
os.environ["PLUGBENCH"] = str(PROGRAM)
FLAKY = PROGRAM.parent.parent / "tests/plugins/flaky"


def health(folder, args, *options):
    out = Path(tempfile.mkdtemp(dir=folder))
    command = [PROGRAM, "health", "--seconds", str(args.seconds), "--out", out, *options]
    subprocess.run(command, capture_output=True, check=False)
    return out, json.loads((out / "health.json").read_text())


def expect(found, start):
    """The summary must start so, and name no further part."""
    summary = found["summary"]
    parts = {(c["node"], c["device"]) for c in found["checks"] if c["verdict"] == "suspect"}
    passed = summary.startswith(start) and len({node for node, _ in parts}) <= 1
    print("passed" if passed else "FAILED", summary, flush=True)
    return passed


def quiet(folder, args):
    """Each run after the first is held against that one."""
    first, found = health(folder, args)
    runs = [found] + [health(folder, args, "--against", first)[1] for _ in range(args.runs - 1)]
    figures = {}
    for check in (check for run in runs for check in run["checks"] if check["value"] is not None):
        figures.setdefault(f"{check['name']} {check['variant']}", []).append(check["value"])
    for name, values in figures.items():
        print(f"{name}: {min(values):.4g} to {max(values):.4g}")
    return sum(expect(run, "healthy") for run in runs) == len(runs)


def busy(folder, args):
    accepted, _ = health(folder, args)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as rival:
        try:
            runs = [health(folder, args, *more)[1] for more in ([], ["--against", accepted])]
        finally:
            rival.kill()
    return sum(expect(run, "inconclusive") for run in runs) == len(runs)


def late(folder, args):
    soak = folder / "late.yaml"
    soak.write_text(f"model: {{type: flaky_net, slow_after: {0.6 * args.seconds}}}")
    _, found = health(folder, args, "--soak", soak, "--plugin-dir", FLAKY)
    return expect(found, "suspect: the CPU, slowdown")


def fleet(_folder, args):
    options = ["--seconds", str(args.seconds), "--hostfile", "hosts"]
    with Cluster(4) as cluster:
        passed = expect(cluster.health(*options)[1], "healthy")
        # It keeps its cores and its instruction set, but its threads share one CPU.
        cluster.plant("node2", f"export GOMP_CPU_AFFINITY={min(os.sched_getaffinity(0))}")
        passed &= expect(cluster.health(*options)[1], "suspect: the CPU of node 192.0.2.2")
        cluster.plant("node2", "")
        cluster.limit_link("node3", "1gbit")
        return passed & expect(cluster.health(*options)[1], "suspect: the link of node 192.0.2.3")


def run_case(folder, keys):
    out = Path(tempfile.mkdtemp(dir=folder))
    (out / "case.yaml").write_text(f"{{device: cpu, {keys}}}")
    command = [PROGRAM, "run", out / "case.yaml", "--out", out]
    subprocess.run(command, capture_output=True, check=True)
    return json.loads((out / "results.json").read_text())["cases"][0]


def cost(folder, _args):
    """A soak's step over a plain one, in turns."""
    passed = True
    for model in ("vgg16, batch_size: 16", "{type: gpt2, sequence_length: 256}, batch_size: 4"):
        ratios = []
        for _ in range(5):
            seconds = [
                run_case(
                    folder,
                    f"model: {model}, verify: false, pipeline: {{mode: resident}},"
                    f" measure: {{soak: {soak}, repeats: 1, warmup_steps: 1, steps: 3}}",
                )["step_seconds"]["p50"]
                for soak in ("false", "true")
            ]
            ratios.append(seconds[1] / seconds[0])
        print(model, *(f"{ratio - 1:+.1%}" for ratio in sorted(ratios)), flush=True)
        passed &= statistics.median(ratios) < 1.05
    return passed


def memory(folder, _args):
    """The peak of a soak of one minute, and of ten."""
    keys = "model: {type: fcn, hidden: [64]}, threads: 1,"
    keys += " measure: {soak: true, repeats: 1, seconds: %d}"
    cases = [run_case(folder, keys % seconds) for seconds in (60, 600)]
    for case in cases:
        print(case["metrics"]["soaked_steps"], "steps:", case["peak_memory_bytes"]["host"], "bytes")
    return cases[1]["peak_memory_bytes"]["host"] < 1.02 * cases[0]["peak_memory_bytes"]["host"]


def main():
    drills = {each.__name__: each for each in (quiet, busy, late, fleet, cost, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("drills", nargs="*", metavar="DRILL", help=", ".join(drills))
    parser.add_argument("--seconds", type=float, default=120)
    parser.add_argument("--runs", type=int, default=20)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        failed = [name for name in args.drills or drills if not drills[name](Path(folder), args)]
    print("FAILED: " + ", ".join(failed) if failed else "all passed")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
