"""MobileNetV2 in PyTorch, with torchvision's weight names."""

# mypy: allow-subclassing-any

from collections import OrderedDict

from torch import Tensor, nn

# Each stage's expansion, channels, blocks and first stride.
STAGES = (
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
)


def conv_norm_relu6(
    inputs: int, outputs: int, window: int, stride: int = 1, groups: int = 1
) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, window, stride, window // 2, groups=groups, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.ReLU6(inplace=True))


class InvertedResidual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, expansion: int) -> None:
        super().__init__()
        hidden = inputs * expansion
        self.is_residual = stride == 1 and inputs == outputs
        self.conv = nn.Sequential(
            *([conv_norm_relu6(inputs, hidden, 1)] if expansion != 1 else []),
            conv_norm_relu6(hidden, hidden, 3, stride, groups=hidden),
            nn.Conv2d(hidden, outputs, 1, bias=False),
            nn.BatchNorm2d(outputs),
        )

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.conv(x)
        return y.add_(x) if self.is_residual else y


def mobilenet_v2(classes: int, dropout: float = 0.2) -> nn.Sequential:
    inputs = 32
    features = nn.Sequential(conv_norm_relu6(3, inputs, 3, 2))
    for expansion, outputs, blocks, stride in STAGES:
        for block in range(blocks):
            features.append(InvertedResidual(inputs, outputs, 1 if block else stride, expansion))
            inputs = outputs
    features.append(conv_norm_relu6(inputs, 1280, 1))
    layers: OrderedDict[str, nn.Module] = OrderedDict(
        features=features,
        avgpool=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        classifier=nn.Sequential(nn.Dropout(dropout), nn.Linear(1280, classes)),
    )
    return nn.Sequential(layers)
