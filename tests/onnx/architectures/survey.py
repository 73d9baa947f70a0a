"""Runs the files that export.py made through plugbench, and lists the causes of failure.

    export.py DIR && run_onnxruntime.py DIR && survey.py DIR --plugbench build/bin/plugbench

In the mode `agree`, each output must be within 1e-4 of its norm of ONNX Runtime's, or of PyTorch's
where ONNX Runtime cannot run the file. `defaults` is `plugbench run FILE`, on synthetic inputs.
`train` takes two steps with each classifier, and `bf16` allows 5e-2. All must be verified.
"""

import argparse
import json
import re
import subprocess
import tempfile
from collections import Counter, defaultdict
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from array_files import load_safetensors, relative_error, save_safetensors

TOLERANCES = {"agree": 1e-4, "bf16": 5e-2}
BRIEF = {"threads": 1, "measure.repeats": 1, "measure.warmup_steps": 0, "measure.steps": 1}


@dataclass
class Outcome:
    status: str  # verified, unverified, differs, or how the case failed
    cause: str = ""
    error: float | None = None


def settings_for(mode: str, folder: Path, scratch: Path) -> dict[str, Any]:
    if mode == "defaults":
        return BRIEF
    inputs = dict(np.load(folder / "inputs.npz"))
    batch = len(next(iter(inputs.values())))
    if mode == "train":
        return BRIEF | {"phase": "train", "batch_size": batch, "measure.steps": 2}
    save_safetensors(scratch / "inputs.safetensors", inputs)
    return BRIEF | {
        "dataset": {"type": "tensors", "path": str(scratch / "inputs.safetensors")},
        "batch_size": batch,
        "pipeline.mode": "resident",
        "precision": "bf16" if mode == "bf16" else "fp32",
        "outputs.save": "outputs.safetensors",
    }


def largest_error(found: dict[str, Any], wanted: Path) -> float:
    return max(relative_error(found.get(name), array) for name, array in np.load(wanted).items())


def is_exported_wrongly(folder: Path) -> bool:
    """Whether ONNX Runtime refuses the file too, or gets numbers that are not finite."""
    reference = folder / "reference.npz"
    if reference.exists():
        return not all(np.isfinite(array).all() for array in np.load(reference).values())
    return (folder / "reference.txt").exists()


def run(plugbench: Path, mode: str, folder: Path, scratch: Path) -> Outcome:
    out = scratch / "out"
    command = [str(plugbench), "run", str(folder / "model.onnx"), "--out", str(out)]
    for key, value in settings_for(mode, folder, scratch).items():
        command += ["--set", f"{key}={json.dumps(value)}"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if not (out / "results.json").exists():
        return Outcome("no results", done.stderr.strip())
    (case,) = json.loads((out / "results.json").read_text())["cases"]
    if case["status"] in ("failed", "unsupported", "diverged") and is_exported_wrongly(folder):
        return Outcome("fails in both", case["error"])
    if case["status"] != "ok":
        return Outcome(case["status"], case["error"])
    error = None
    if mode in TOLERANCES:
        found = load_safetensors(out / case["artifacts"]["outputs"])
        peers = [folder / "reference.npz", folder / "outputs.npz"]
        errors = [largest_error(found, path) for path in peers if path.exists()]
        if (error := errors[0]) > TOLERANCES[mode]:
            if errors[-1] <= TOLERANCES[mode]:
                return Outcome("as PyTorch alone", error=error)
            between = largest_error(np.load(peers[0]), peers[1]) if len(errors) == 2 else 0
            return Outcome("all three differ" if between > error / 10 else "differs", error=error)
    if not case["verified"]:
        return Outcome("unverified", case["verification"]["unchecked"][0], error)
    return Outcome("verified", error=error)


def is_classifier(folder: Path) -> bool:
    outputs = np.load(folder / "outputs.npz")
    return len(outputs) == 1 and outputs["output_0"].ndim >= 2


def kind_of(outcome: Outcome) -> str:
    """The cause without what names one file's nodes and sizes."""
    cause = re.sub(r"'[^']*'|\S*/\S*|\[[^\]]*\]|\(with .*|-?\d[\d.e+-]*", "_", outcome.cause)
    return f"{outcome.status}: {cause[:200]}"


def report(root: Path, outcomes: dict[str, Outcome]) -> None:
    attempts = [json.loads(path.read_text()) for path in root.glob("*/export.json")]
    stages = {
        "tried": attempts,
        "built": [each for each in attempts if each["built"]],
        "exported": [each for each in attempts if not each["error"]],
    }
    files = {
        stage: [f"{a['name']}.{a['exporter']}" for a in kept] for stage, kept in stages.items()
    }
    files["ONNX Runtime runs"] = [path.parent.name for path in root.glob("*/reference.npz")]
    files["surveyed"] = list(outcomes)
    for status, _ in Counter(outcome.status for outcome in outcomes.values()).most_common():
        files[status] = [name for name, outcome in outcomes.items() if outcome.status == status]
    print(f"\n{'':20} architectures  files")
    for stage, names in files.items():
        print(f"{stage:20} {len({Path(name).stem for name in names}):13} {len(names):6}")
    causes = defaultdict(list)
    for name, outcome in outcomes.items():
        if outcome.status != "verified":
            causes[kind_of(outcome)].append(name)
    for cause, names in sorted(causes.items(), key=lambda entry: -len(entry[1])):
        print(f"\n{len(names):4} {cause}\n    ", *names)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--plugbench", type=Path, default=Path("build/bin/plugbench"))
    parser.add_argument("--mode", choices=["agree", "defaults", "train", "bf16"], default="agree")
    parser.add_argument("--only", default="", help="a regular expression for NAME.EXPORTER")
    parser.add_argument("--resume", action="store_true", help="skip those that passed before")
    arguments = parser.parse_args()
    outcomes = {}
    for exported in sorted(arguments.folder.resolve().glob("*/outputs.npz")):
        folder, mode = exported.parent, arguments.mode
        if not re.search(arguments.only, folder.name):
            continue
        if mode == "train" and not is_classifier(folder):
            continue
        record = folder / f"{mode}.json"
        outcome = Outcome(**json.loads(record.read_text())) if record.exists() else None
        if not (arguments.resume and outcome and outcome.status == "verified"):
            with tempfile.TemporaryDirectory() as scratch:
                outcome = run(arguments.plugbench, mode, folder, Path(scratch))
            record.write_text(json.dumps(asdict(outcome)))
            error = "" if outcome.error is None else f"{outcome.error:.1e}"
            print(f"{folder.name:44} {outcome.status:12} {error:8}", outcome.cause, flush=True)
        outcomes[folder.name] = outcome
    report(arguments.folder, outcomes)


if __name__ == "__main__":
    main()
