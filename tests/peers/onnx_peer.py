#!/usr/bin/env python3
"""Times one inference call on an ONNX file, in fp32 on all cores. Prints one JSON line."""

import argparse
import json
import os
import resource
import time
from collections.abc import Callable
from typing import Any

import numpy as np

Feeds = dict[str, Any]  # of arrays


def onnxruntime_call(path: str, feeds: Feeds) -> Callable[[], object]:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    options.add_session_config_entry("session.set_denormal_as_zero", "1")
    session = onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return lambda: session.run(None, feeds)


def openvino_call(path: str, feeds: Feeds) -> Callable[[], object]:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(value.shape) for name, value in feeds.items()})
    # Without the precision hint it computes in bf16 wherever the CPU can.
    settings = {"INFERENCE_PRECISION_HINT": "f32", "PERFORMANCE_HINT": "LATENCY"}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(feeds, share_inputs=True, share_outputs=True)


def main() -> None:
    runtimes = {"onnxruntime": onnxruntime_call, "openvino": openvino_call}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("runtime", choices=runtimes)
    parser.add_argument("inputs", help="an .npz file with one batch of each input")
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()

    call = runtimes[args.runtime](args.path, dict(np.load(args.inputs)))
    for _ in range(3):
        call()
    calls, start = 0, time.perf_counter()
    while calls < 2 or time.perf_counter() < start + args.seconds:
        call()
        calls += 1
    seconds = (time.perf_counter() - start) / calls
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"seconds": seconds, "peak_host_mib": peak_mib}))


if __name__ == "__main__":
    main()
