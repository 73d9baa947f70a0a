name: torch_resnet18
model: torch_resnet18
device: cpu
batch_size: 32
measure: {repeats: 3}
sweep:
  layout: [nchw, nhwc]
