# Times the model on generated data, at two batch sizes.
name: @NAME@
model: {type: @NAME@, channels: [16, 32]}
dataset: synthetic
measure: {repeats: 3, warmup_steps: 5, steps: 50}
sweep:
  batch_size: [32, 64]
