# Loads each GPU of a node in four ways, one card at a time. Afterwards,
# `plugbench compare DIR --across device` names a card that lags its siblings. Needs no data.
name: qualify
device: all
measure:
  repeats: 5
  seconds: 5
cases:
  - {label: tensor cores, model: vgg16, dataset: synthetic, batch_size: 64, precision: fp16}
  - {label: fp32, model: fcn5, dataset: synthetic, batch_size: 4096}
  # At this batch, a step is mostly the reading and writing of its weights.
  - {label: memory, model: fcn8, dataset: synthetic, batch_size: 8}
  # Each step waits for a batch of 16 MB to be filled and uploaded.
  - {label: upload, model: conv1d, dataset: counter, batch_size: 128, pipeline: {mode: direct}}
