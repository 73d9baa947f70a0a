#!/usr/bin/env python3
"""Times a GGUF file in llama.cpp, on all of this process's cores. Prints one JSON line.

`seconds` is as in transformers_peer.py. Of the peak memory, `python_mib` is what the process held
before it loaded the model.
"""

import argparse
import json
import os
import re
import time
from pathlib import Path
from typing import Any

import llama_cpp
import numpy as np
from numpy.typing import NDArray


def resident_mib(key: str) -> float:
    found = re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) / 1024 if found else 0


class Model:
    def __init__(self, file: Path, positions: int, flash: bool) -> None:
        llama_cpp.llama_backend_init()
        loading = llama_cpp.llama_model_default_params()
        # Weights that it repacks would count twice if the file were mapped.
        loading.load_mode = llama_cpp.LLAMA_LOAD_MODE_NONE
        model = llama_cpp.llama_model_load_from_file(bytes(file), loading)
        settings = llama_cpp.llama_context_default_params()
        settings.n_ctx = settings.n_batch = positions
        settings.n_threads = settings.n_threads_batch = len(os.sched_getaffinity(0))
        settings.flash_attn_type = int(flash)
        self.context = llama_cpp.llama_init_from_model(model, settings)
        self.vocabulary = llama_cpp.llama_vocab_n_tokens(llama_cpp.llama_model_get_vocab(model))
        self.batch = llama_cpp.llama_batch_init(positions, 0, 1)
        self.length = 0

    def restart(self) -> None:
        llama_cpp.llama_memory_clear(llama_cpp.llama_get_memory(self.context), False)
        self.length = 0

    def logits(self, tokens: list[int], rows: int = 1) -> NDArray[Any]:
        """Reads further tokens, and gives the logits of the last `rows`, until the next call."""
        batch = self.batch
        batch.n_tokens = len(tokens)
        for i, token in enumerate(tokens):
            batch.token[i], batch.pos[i], batch.n_seq_id[i] = token, self.length + i, 1
            batch.seq_id[i][0], batch.logits[i] = 0, i >= len(tokens) - rows
        if llama_cpp.llama_decode(self.context, batch):
            raise SystemExit("llama.cpp could not decode")
        self.length += len(tokens)
        first = llama_cpp.llama_get_logits(self.context)
        return np.ctypeslib.as_array(first, (rows, self.vocabulary))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("job", choices=["prefill", "decode"])
    parser.add_argument("mode", choices=["plain", "flash"], help="of attention")
    parser.add_argument("--tokens", type=int, required=True)
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()

    before_mib = resident_mib("VmRSS")
    new_tokens = args.new_tokens if args.job == "decode" else 0
    model = Model(args.file, args.tokens + new_tokens, args.mode == "flash")
    prompt = np.random.default_rng(0).integers(1000, 30000, args.tokens).tolist()

    def step() -> float:
        model.restart()
        start = time.perf_counter()
        token = int(model.logits(prompt).argmax())
        if args.job == "prefill":
            return time.perf_counter() - start
        start = time.perf_counter()
        for _ in range(new_tokens - 1):
            token = int(model.logits([token]).argmax())
        return (time.perf_counter() - start) / float(new_tokens - 1)

    step()
    times: list[float] = []
    deadline = time.perf_counter() + args.seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        times.append(step())
    memory = {"peak_host_mib": int(resident_mib("VmHWM")), "python_mib": int(before_mib)}
    print(json.dumps({"seconds": sum(times) / len(times)} | memory))


if __name__ == "__main__":
    main()
