"""Runs the files that export.py made in ONNX Runtime, whose outputs survey.py compares with.

Each folder gains reference.npz, or reference.txt with the reason why there is none.
"""

import argparse
from pathlib import Path

import numpy as np
import onnxruntime


def run(folder: Path) -> None:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    # Its fusions are not the standard's meaning: some approximate, and some drop a mask.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(folder / "model.onnx", options)
    inputs = np.load(folder / "inputs.npz")
    outputs = session.run(None, {used.name: inputs[used.name] for used in session.get_inputs()})
    names = [output.name for output in session.get_outputs()]
    np.savez(folder / "reference.npz", **dict(zip(names, outputs, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    for exported in sorted(parser.parse_args().folder.glob("*/outputs.npz")):
        folder = exported.parent
        if not any(folder.glob("reference.*")):
            try:
                run(folder)
            except Exception as failure:
                (folder / "reference.txt").write_text(str(failure))
                print(folder.name, str(failure)[:200], flush=True)


if __name__ == "__main__":
    main()
