#!/usr/bin/env python3
"""Times a Hugging Face language model in PyTorch, with no dropout. Prints one JSON line.

`seconds` is a training step with AdamW (train), a prompt read up to its first new token (prefill),
or one further token for each sequence, from the cache (decode).
"""

import argparse
import json
import resource
import time

import torch
import transformers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path")
    parser.add_argument("job", choices=["train", "prefill", "decode"])
    parser.add_argument("mode", choices=["eager", "compile"])
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--tokens", type=int, required=True)
    parser.add_argument("--new-tokens", type=int, default=64)
    parser.add_argument("--autocast", action="store_true", help="trains in bf16, and not fp32")
    parser.add_argument("--seconds", type=float, default=4)
    args = parser.parse_args()

    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    torch.set_grad_enabled(args.job == "train")
    model = transformers.AutoModelForCausalLM.from_pretrained(args.path, dtype=torch.float32).eval()
    forward = torch.compile(model) if args.mode == "compile" else model
    ids = torch.randint(model.config.vocab_size, (args.batch, args.tokens))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def train() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        with torch.autocast("cpu", torch.bfloat16, enabled=args.autocast):
            loss = forward(ids, labels=ids, use_cache=False).loss
        loss.backward()
        optimizer.step()
        return time.perf_counter() - start

    def prefill() -> float:
        start = time.perf_counter()
        forward(ids, logits_to_keep=1).logits.argmax(-1)
        return time.perf_counter() - start

    def decode() -> float:
        cache: transformers.Cache = transformers.DynamicCache()
        if args.mode == "compile":  # fixed shapes, so that one compiled step serves every position
            cache = transformers.StaticCache(model.config, args.tokens + args.new_tokens)
        token = model(ids, past_key_values=cache, logits_to_keep=1).logits.argmax(-1)
        start = time.perf_counter()
        for _ in range(args.new_tokens - 1):
            token = forward(token, past_key_values=cache).logits.argmax(-1)
        return (time.perf_counter() - start) / float(args.new_tokens - 1)

    step = {"train": train, "prefill": prefill, "decode": decode}[args.job]
    step()
    times: list[float] = []
    deadline = time.perf_counter() + args.seconds
    while len(times) < 2 or time.perf_counter() < deadline:
        times.append(step())
    peak_mib = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps({"seconds": sum(times) / len(times), "peak_host_mib": peak_mib}))


if __name__ == "__main__":
    main()
