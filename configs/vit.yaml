# ViT-B/16 on ImageNet-sized random pictures, with random weights, in training and in inference.
name: vit
model: vit
batch_size: 8
measure: {repeats: 3, warmup_steps: 1}
sweep:
  phase: [train, infer]
