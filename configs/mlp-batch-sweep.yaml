# tiny-cuda-nn's image benchmark; `plugbench export DIR --format tcnn` gives its result file.
# It is sized for a GPU: add --set precision=fp16 there. A CPU needs days, so add --quick.
# To fit your own picture, add --set dataset.path=FILE.
name: mlp-batch-sweep
model: {type: fused_mlp, encoding: oneblob, bins: 64, hidden_layers: 5}
dataset: image
sweep:
  model.width: [64, 128]
  fusion: [true, false]
  batch_size: [16384, 32768, 65536, 131072, 262144, 524288, 1048576, 2097152]
cases:
  - label: train
    phase: train
    measure: {steps: 1000}
  - label: infer
    phase: infer
    measure: {steps: 2000, evaluate: false} # the weights are untrained
