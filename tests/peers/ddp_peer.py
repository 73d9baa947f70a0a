#!/usr/bin/env python3
"""Times fcn5 under PyTorch's DistributedDataParallel over Gloo, with one thread for each replica.

    ddp_peer.py --replicas 2 --batch 1024

Prints one JSON line. The replicas meet through a file, and talk over the loopback interface.
"""

import argparse
import json
import os
import tempfile
import time

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch_peer import stack


def replica(rank: int, args: argparse.Namespace, meeting_file: str) -> None:
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(rank)
    dist.init_process_group("gloo", f"file://{meeting_file}", world_size=args.replicas, rank=rank)
    network = stack([784, 2048, 4096, 1024, 10], nn.Sigmoid, True)
    for parameter in network.parameters():
        if parameter.dim() > 1:
            nn.init.kaiming_normal_(parameter)
    model = nn.parallel.DistributedDataParallel(
        network, gradient_as_bucket_view=True, static_graph=True
    )
    optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, fused=True)
    x, y = torch.rand(args.batch, 784), torch.randint(10, (args.batch,))

    def run(steps: int) -> float:
        dist.barrier()
        start = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            loss = F.cross_entropy(model(x), y)
            loss.backward()
            optimizer.step()
        dist.barrier()
        if not torch.isfinite(loss):
            raise SystemExit("the run diverged; its timing is void")
        return (time.perf_counter() - start) / steps

    run(2)
    steps = [max(2, round(args.seconds / run(1)))]
    dist.broadcast_object_list(steps)
    rate = args.replicas * args.batch / run(steps[0])
    if rank == 0:
        parameters = sum(parameter.numel() for parameter in model.parameters())
        print(json.dumps({"parameters": parameters, "samples_per_second": rate}), flush=True)
    dist.destroy_process_group()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--batch", type=int, default=1024)
    parser.add_argument("--seconds", type=float, default=6)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        torch.multiprocessing.spawn(replica, (args, f"{folder}/meeting"), args.replicas)


if __name__ == "__main__":
    main()
