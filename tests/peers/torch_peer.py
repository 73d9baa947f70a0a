#!/usr/bin/env python3
"""Times the reference workloads in PyTorch: the baseline for every speed ratio.

    torch_peer.py vgg16 --batch 16 --modes eager,channels_last,compile

Prints one JSON line per mode. A ratio is taken against the fastest mode. On a GPU there are two
more: `graph` replays the whole step, update included, as one CUDA graph, and `compile_graph` does
that with the kernels of torch.compile.
The step is forward, loss, backward and update on a batch already on the device,
except for mlp and hashgrid, whose step also draws its coordinates and looks up their targets.
"""

import argparse
import gc
import itertools
import json
import math
import resource
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_mobilenet import mobilenet_v2
from torch_resnet import resnet18, resnet50

Step = Callable[[], Tensor]
RESIDUAL_NETWORKS = ("resnet18", "resnet50", "mobilenet_v2")
WORKLOADS = ("vgg16", *RESIDUAL_NETWORKS, "c3d", "fcn5", "conv1d", "mlp", "hashgrid")


def vgg16() -> nn.Module:
    layers: list[nn.Module] = []
    channels = 3
    for width, depth in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(depth):
            layers += [nn.Conv2d(channels, width, 3, padding=1), nn.ReLU(inplace=True)]
            channels = width
        layers.append(nn.MaxPool2d(2))
    layers += [nn.Flatten(), nn.Linear(25088, 4096), nn.ReLU(inplace=True)]
    layers += [nn.Linear(4096, 4096), nn.ReLU(inplace=True), nn.Linear(4096, 1000)]
    return nn.Sequential(*layers)


def c3d() -> nn.Module:
    layers: list[nn.Module] = []
    channels = 3
    for stage, (width, depth) in enumerate(((64, 1), (128, 1), (256, 2), (512, 2), (512, 2))):
        for _ in range(depth):
            layers += [nn.Conv3d(channels, width, 3, padding=1), nn.ELU(inplace=True)]
            channels = width
        layers.append(nn.MaxPool3d((1, 2, 2) if stage == 0 else 2, ceil_mode=True))
    layers += [nn.Flatten(), nn.Linear(8192, 4096), nn.ELU(), nn.Dropout(0.5)]
    layers += [nn.Linear(4096, 4096), nn.ELU(), nn.Dropout(0.5), nn.Linear(4096, 101)]
    return nn.Sequential(*layers)


def stack(widths: list[int], activation: type[nn.Module], bias: bool) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(widths):
        layers += [nn.Linear(inputs, outputs, bias=bias), activation()]
    return nn.Sequential(*layers[:-1])


class OneBlob(nn.Module):
    def __init__(self, bins: int) -> None:
        super().__init__()
        self.sharpness = 1.12 / (math.sqrt(2) * 0.5 / bins)
        self.register_buffer("edges", torch.linspace(0, 1, bins + 1))

    def forward(self, xy: Tensor) -> Tensor:
        cdf = 0.5 * (1 + torch.tanh(self.sharpness * (self.edges - xy[..., None])))
        return (cdf[..., 1:] - cdf[..., :-1]).flatten(1)


class HashGrid(nn.Module):
    """16 levels of 2 features in one table, with all levels and corners looked up at once."""

    MOST_ENTRIES = 2**15
    PRIME = 2654435761

    def __init__(self) -> None:
        super().__init__()
        scales = 16 * 1.5 ** torch.arange(16, dtype=torch.float64) - 1
        resolutions = scales.ceil().long() + 1
        entries = ((resolutions**2 + 7) // 8 * 8).clamp(max=self.MOST_ENTRIES)
        self.dense_levels = int((resolutions**2 <= entries).sum())
        self.register_buffer("scales", scales.float()[:, None])
        self.register_buffer("resolutions", resolutions[: self.dense_levels, None])
        self.register_buffer("entries", entries[: self.dense_levels, None])
        self.register_buffer("starts", (entries.cumsum(0) - entries)[:, None])
        self.table = nn.Parameter(torch.empty(2, int(entries.sum())).uniform_(-1e-4, 1e-4))

    def axis(self, coordinate: Tensor) -> tuple[Tensor, Tensor]:
        """The two grid lines around each sample and their weights, as [2, level, sample]."""
        position = self.scales * coordinate + 0.5
        low = position.floor()
        line, fraction = low.long(), position - low
        return torch.stack([line, line + 1]), torch.stack([1 - fraction, fraction])

    def forward(self, xy: Tensor) -> Tensor:
        # Samples are the last axis throughout, so that every loop is long and vectorises.
        (x, x_weight), (y, y_weight) = self.axis(xy[:, 0]), self.axis(xy[:, 1])
        split = self.dense_levels
        dense = (x[:, :split] + (y[:, :split] * self.resolutions)[:, None]) % self.entries
        hashed = (x[:, split:] ^ (y[:, split:] * self.PRIME)[:, None]) & (self.MOST_ENTRIES - 1)
        index = torch.cat([dense, hashed], dim=2) + self.starts
        values = self.table.gather(1, index.view(1, -1).expand(2, -1)).view(2, *index.shape)
        features = (values * (x_weight * y_weight[:, None])).sum((1, 2))
        return features.transpose(0, 1).flatten(0, 1).T


def image_model(args: argparse.Namespace) -> tuple[nn.Module, torch.optim.Optimizer]:
    if args.workload == "mlp":
        body = stack([128] + [args.width] * 5 + [3], nn.ReLU, bias=False)
        model = nn.Sequential(OneBlob(64), body).to(args.device)
        return model, torch.optim.Adam(model.parameters(), 1e-2, (0.9, 0.99), fused=True)
    grid, body = HashGrid(), stack([32, 64, 64, 3], nn.ReLU, bias=False)
    for matrix in body.parameters():
        nn.init.xavier_uniform_(matrix)
    model = nn.Sequential(grid, body).to(args.device)
    groups = [{"params": grid.parameters()}, {"params": body.parameters(), "weight_decay": 1e-6}]
    return model, torch.optim.Adam(groups, 1e-2, (0.9, 0.99), eps=1e-15, fused=True)


def captured(step: Step) -> Step:
    """The first steps compile, tune and allocate, which a capture forbids."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()

    # The graph holds only addresses. The step holds the model, the optimizer and the batch.
    def replay(_owner: Step = step) -> Tensor:
        graph.replay()
        return result

    return replay


def relative_l2(prediction: Tensor, target: Tensor) -> Tensor:
    prediction = prediction.float()
    return ((prediction - target) ** 2 / (prediction.detach() ** 2 + 0.01)).mean()


def build(args: argparse.Namespace, mode: str) -> tuple[Step, int]:
    device, batch = torch.device(args.device), args.batch
    loss_of: Callable[[Tensor, Tensor], Tensor] = F.cross_entropy
    if args.workload in ("mlp", "hashgrid"):
        model, optimizer = image_model(args)
        image = torch.rand(1024, 1024, 3, device=device)
        loss_of = relative_l2

        def draw() -> tuple[Tensor, Tensor]:
            xy = torch.rand(batch, 2, device=device)
            cell = (xy * 1024).long().clamp_(max=1023)
            return xy, image[cell[:, 1], cell[:, 0]]
    else:
        makers: dict[str, Callable[[], tuple[nn.Module, tuple[int, ...], int]]] = {
            "vgg16": lambda: (vgg16(), (3, 224, 224), 1000),
            "resnet18": lambda: (resnet18(1000), (3, 224, 224), 1000),
            "resnet50": lambda: (resnet50(1000), (3, 224, 224), 1000),
            "mobilenet_v2": lambda: (mobilenet_v2(1000), (3, 224, 224), 1000),
            "c3d": lambda: (c3d(), (3, 16, 112, 112), 101),
            "conv1d": lambda: (nn.Conv1d(8, 100, 64, padding="same", bias=False), (8, 4000), 1),
            "fcn5": lambda: (stack([784, 2048, 4096, 1024, 10], nn.Sigmoid, True), (784,), 10),
        }
        with device:
            model, shape, classes = makers[args.workload]()
        # PyTorch's default initialiser lets deep gradients sink into denormals, which are slow.
        for parameter in model.parameters():
            if parameter.dim() > 1:
                nn.init.kaiming_normal_(parameter)
        x = torch.rand(batch, *shape, device=device)
        y = torch.randint(classes, (batch,), device=device)
        if mode != "eager" and x.dim() > 3:
            layout = torch.channels_last if x.dim() == 4 else torch.channels_last_3d
            model, x = model.to(memory_format=layout), x.contiguous(memory_format=layout)
        if args.workload == "c3d":
            optimizer = torch.optim.Adam(model.parameters(), 1e-5, weight_decay=1e-4, fused=True)
        elif args.workload == "fcn5":
            optimizer = torch.optim.SGD(model.parameters(), 0.05, momentum=0.9, fused=True)
        elif args.workload in RESIDUAL_NETWORKS:
            optimizer = torch.optim.SGD(model.parameters(), 0.01, momentum=0.9, fused=True)
        else:
            optimizer = torch.optim.SGD(model.parameters(), 1e-4, fused=True)

        def draw() -> tuple[Tensor, Tensor]:
            return x, y

    graphed = mode.endswith("graph")
    for group in optimizer.param_groups:
        if "capturable" in group:
            group["capturable"] = graphed
    half = {"bf16": torch.bfloat16, "fp16": torch.float16}.get(args.precision)

    def forward(inputs: Tensor, targets: Tensor) -> Tensor:
        with torch.autocast(device.type, half, enabled=half is not None, cache_enabled=not graphed):
            output = model(inputs)
            return output if args.phase == "infer" else loss_of(output, targets)

    if mode.startswith("compile"):
        own_graphs = device.type == "cuda" and not graphed
        forward = torch.compile(forward, mode="reduce-overhead" if own_graphs else None)

    def train() -> Tensor:
        optimizer.zero_grad()
        loss = forward(*draw())
        loss.backward()
        optimizer.step()
        return loss.detach()

    @torch.no_grad()
    def infer() -> Tensor:
        return forward(*draw())

    model.train(args.phase == "train")
    step = train if args.phase == "train" else infer
    return captured(step) if graphed else step, sum(p.numel() for p in model.parameters())


def measure(step: Step, args: argparse.Namespace) -> float:
    """Seconds per step: all timed steps over their wall time, after a warm-up."""
    on_gpu = args.device != "cpu"

    def run(steps: int) -> float:
        start = time.perf_counter()
        for _ in range(steps):
            result = step()
        if on_gpu:
            torch.cuda.synchronize()
        elapsed = time.perf_counter() - start
        if not torch.isfinite(result).all():
            raise SystemExit("the run diverged; its timing is void")
        return elapsed / steps

    run(10 if on_gpu else 1)
    return run(max(2, round(args.seconds / run(10 if on_gpu else 1))))


def await_turn(args: argparse.Namespace) -> None:
    """Under --paced, hands back the device's spare memory, says so, and waits for a line."""
    if args.paced:
        gc.collect()
        torch.cuda.empty_cache()
        print("waiting", flush=True)
        input()


def time_mode(step: Step, args: argparse.Namespace) -> float:
    if args.paced:
        step()  # compiles
    await_turn(args)
    return measure(step, args)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("--batch", type=int, required=True)
    parser.add_argument("--modes", default="eager,channels_last,compile")
    parser.add_argument("--phase", choices=["train", "infer"], default="train")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["fp32", "tf32", "bf16", "fp16"], default="fp32")
    parser.add_argument("--width", type=int, default=128, help="mlp only")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--paced", action="store_true", help="waits to build, and to time, a mode")
    args = parser.parse_args()

    torch.set_flush_denormal(True)
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = (
        args.precision == "tf32"
    )
    for mode in args.modes.split(","):
        await_turn(args)
        torch.manual_seed(0)
        step, parameters = build(args, mode)
        seconds = time_mode(step, args)
        del step
        print(json.dumps({
            "peer": f"torch {torch.__version__}", "mode": mode, "workload": args.workload,
            "phase": args.phase, "batch_size": args.batch, "precision": args.precision,
            "parameters": parameters, "step_seconds": round(seconds, 7),
            "samples_per_second": round(args.batch / seconds, 2),
            "peak_host_mib": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        }), flush=True)  # fmt: skip


if __name__ == "__main__":
    main()
