"""One small member of each of torchvision's families."""

# ruff: noqa: SIM905 (long lists of names are written as words)
from collections.abc import Callable
from typing import Any

import torch
from example import BATCH, Example
from torchvision import models

NARROW: dict[str, Callable[[], Any]] = {
    "resnet": lambda: models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], 10),
    "resnext": lambda: models.ResNet(
        models.resnet.Bottleneck, [1, 1, 1, 1], 10, groups=8, width_per_group=4
    ),
    "densenet": lambda: models.DenseNet(12, (2, 3, 2, 2), 24, num_classes=10),
    "convnext": lambda: models.ConvNeXt(
        [models.convnext.CNBlockConfig(*stage) for stage in ((24, 48, 1), (48, None, 2))],
        num_classes=10,
    ),
    "vit": lambda: models.VisionTransformer(64, 16, 2, 4, 64, 96, num_classes=10),
    "swin": lambda: models.SwinTransformer([4, 4], 24, [2, 2], [2, 4], [7, 7], num_classes=10),
    "swin_v2": lambda: models.SwinTransformer(
        *([4, 4], 24, [2, 2], [2, 4], [8, 8]),
        num_classes=10,
        block=models.swin_transformer.SwinTransformerBlockV2,
        downsample_layer=models.swin_transformer.PatchMergingV2,
    ),
    "maxvit": lambda: models.MaxVit((64, 64), 16, 4, [16, 32], [1, 1], 8, 0.0, num_classes=10),
    "vgg": lambda: models.VGG(
        models.vgg.make_layers([16, "M", 24, 24, "M", 512, "M"], True), 10, init_weights=False
    ),
}
CLASSIFIERS = """mobilenet_v3_small efficientnet_b0 mobilenet_v2 shufflenet_v2_x0_5 squeezenet1_1
    regnet_y_400mf regnet_x_400mf mnasnet0_5 googlenet inception_v3 alexnet efficientnet_v2_s
    """.split()
SEGMENTERS = "lraspp_mobilenet_v3_large deeplabv3_mobilenet_v3_large fcn_resnet50".split()
VIDEO = "r3d_18 mc3_18 r2plus1d_18 s3d swin3d_t".split()
DETECTORS = """ssdlite320_mobilenet_v3_large fasterrcnn_mobilenet_v3_large_320_fpn
    retinanet_resnet50_fpn fcos_resnet50_fpn maskrcnn_resnet50_fpn""".split()
NAMES = [*NARROW, *CLASSIFIERS, *SEGMENTERS, *VIDEO, "raft_small", *DETECTORS]


def build(name: str) -> Example:
    side = {"inception_v3": 107, "alexnet": 224, "vgg": 56, "raft_small": 128}.get(name, 64)
    inputs = {"input": torch.randn(BATCH, 3, side, side)}
    options: dict[str, Any] = {"num_classes": 10}
    if name in SEGMENTERS + DETECTORS:
        options["weights_backbone"] = None
    if name in DETECTORS:
        inputs = {"input": torch.rand(1, 3, side, side)}
        options |= {} if name.startswith("ssd") else {"min_size": side, "max_size": side}
    elif name in VIDEO:
        shape = (1, 3, 16, 224, 224) if name == "s3d" else (BATCH, 3, 4, 32, 32)
        inputs = {"input": torch.randn(shape)}
    elif name in ("googlenet", "inception_v3"):
        options |= {"aux_logits": False, "init_weights": False, "transform_input": True}
    elif name == "raft_small":
        inputs["next_frame"] = torch.randn(BATCH, 3, side, side)
        options = {}
    model = NARROW[name]() if name in NARROW else models.get_model(name, **options)
    return Example(model, inputs, by_keyword=False)
