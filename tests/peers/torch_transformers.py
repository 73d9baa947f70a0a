#!/usr/bin/env python3
"""Times the transformers library's models with random weights, as torch_peer.py does the others.

    torch_transformers.py gpt2 --batch 8 --tokens 1024 --device cuda --precision bf16 --modes graph

The sizes are plugbench's defaults, with no dropout. A step of `train` ends with AdamW, one of
`prefill` with the first new token, and one of `decode` is a further token, from a static cache.
"""

import argparse
import json
import time

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn
from torch_peer import Step, await_turn, captured, time_mode

HALF_TYPES = {"bf16": torch.bfloat16, "fp16": torch.float16}


def model_of(args: argparse.Namespace) -> nn.Module:
    layers = {"num_hidden_layers": args.layers} if args.layers else {}
    steady = {"hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
    model: nn.Module
    if args.workload == "gpt2":
        rates = {"embd_pdrop": 0.0, "attn_pdrop": 0.0, "resid_pdrop": 0.0}
        fused = {"activation_function": "gelu_pytorch_tanh", "use_cache": False}
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(**rates, **fused, **layers))
    elif args.workload == "llama":
        sizes = {"vocab_size": 49152, "hidden_size": 576, "intermediate_size": 1536}
        sizes |= {"num_hidden_layers": 30, "num_attention_heads": 9, "num_key_value_heads": 3}
        model = transformers.LlamaForCausalLM(
            transformers.LlamaConfig(**sizes | layers, tie_word_embeddings=True)
        )
    elif args.workload == "bert":
        model = transformers.BertForSequenceClassification(
            transformers.BertConfig(num_labels=2, **steady, **layers)
        )
    else:
        model = transformers.ViTForImageClassification(
            transformers.ViTConfig(num_labels=1000, **steady, **layers)
        )
    return model


def random_tokens(args: argparse.Namespace) -> Tensor:
    return torch.randint(30000, (args.batch, args.tokens), device=args.device)


def compiled(function: Step, mode: str, args: argparse.Namespace) -> Step:
    if not mode.startswith("compile"):
        return function
    # Decoding updates its inputs in place, for which the compiler makes no graphs of its own.
    own_graphs = args.device != "cpu" and mode == "compile" and args.phase != "decode"
    step: Step = torch.compile(function, mode="reduce-overhead" if own_graphs else None)
    return step


def time_training(args: argparse.Namespace, mode: str) -> float:
    with torch.device(args.device):
        model = model_of(args).train()
    if args.workload == "vit":
        inputs = torch.rand(args.batch, 3, 224, 224, device=args.device)
    else:
        inputs = random_tokens(args)
    predicts_tokens = args.workload in ("gpt2", "llama")
    labels = random_tokens(args) if predicts_tokens else random_tokens(args)[:, 0] % 2
    graphed, half = mode.endswith("graph"), HALF_TYPES.get(args.precision)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4, fused=True, capturable=graphed)

    def forward() -> Tensor:
        with torch.autocast(inputs.device.type, half, half is not None, not graphed):
            return F.cross_entropy(model(inputs).logits.flatten(0, -2), labels.flatten())

    loss_of = compiled(forward, mode, args)

    def train() -> Tensor:
        optimizer.zero_grad()
        loss = loss_of()
        loss.backward()
        optimizer.step()
        return loss.detach()

    return time_mode(captured(train) if graphed else train, args)


@torch.no_grad()
def time_generation(args: argparse.Namespace, mode: str) -> float:
    with torch.device(args.device):
        model = model_of(args).to(HALF_TYPES.get(args.precision, torch.float32)).eval()
    prompts = random_tokens(args)
    cache = transformers.StaticCache(model.config, max_cache_len=args.tokens + args.new_tokens)
    token = prompts[:, :1].clone()
    position = torch.zeros(1, dtype=torch.int64, device=args.device)

    def prefill() -> Tensor:
        return model(prompts, use_cache=False, logits_to_keep=1).logits.argmax(-1)

    def begin_request() -> None:
        cache.reset()
        token.copy_(model(prompts, past_key_values=cache, logits_to_keep=1).logits.argmax(-1))
        position.fill_(args.tokens)

    def decode() -> Tensor:
        places = {"cache_position": position, "position_ids": position[None]}
        token.copy_(model(token, past_key_values=cache, **places).logits.argmax(-1))
        position.add_(1)
        return token

    begin_request()
    step = compiled(prefill if args.phase == "prefill" else decode, mode, args)
    step = captured(step) if mode.endswith("graph") else step
    if args.phase == "prefill":
        return time_mode(step, args)

    # Reading a token waits for the GPU.
    def seconds_per_token() -> float:
        begin_request()
        token.cpu()
        start = time.perf_counter()
        for _ in range(args.new_tokens - 1):
            step()
        token.cpu()
        return (time.perf_counter() - start) / float(args.new_tokens - 1)

    seconds_per_token()
    await_turn(args)
    seconds_per_token()
    end = time.perf_counter() + args.seconds
    times = [seconds_per_token()]
    while time.perf_counter() < end:
        times.append(seconds_per_token())
    return sum(times) / len(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=["gpt2", "llama", "bert", "vit"])
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--tokens", type=int, default=128, help="in a sample or a prompt")
    parser.add_argument("--new-tokens", type=int, default=128)
    parser.add_argument("--layers", type=int, help="fewer than the model's own, for a rehearsal")
    parser.add_argument("--modes", default="eager,compile")
    parser.add_argument("--phase", choices=["train", "prefill", "decode"], default="train")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16", "fp16"], default="fp32")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--paced", action="store_true", help="waits to build, and to time, a mode")
    args = parser.parse_args()

    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = (
        args.precision == "tf32"
    )
    for mode in args.modes.split(","):
        await_turn(args)
        torch.manual_seed(0)
        seconds = (time_training if args.phase == "train" else time_generation)(args, mode)
        peer = f"torch {torch.__version__}, transformers {transformers.__version__}"
        run = {"peer": peer, "mode": mode, "samples_per_second": args.batch / seconds}
        print(json.dumps(run), flush=True)


if __name__ == "__main__":
    main()
