# A first run on generated data: nothing to download, and short enough for a laptop.
name: quickstart
measure:
  repeats: 3 # fresh processes; the interval in the table comes from their spread
  warmup_steps: 1
  seconds: 1
cases:
  - model: fcn5
    sweep:
      batch_size: [64, 256]
  - model: vgg16
    batch_size: 1
  - label: image fit
    model: {type: fused_mlp, encoding: hashgrid}
    batch_size: 16384
    measure: {steps: 200}
