# The VGG16 table of DeepLearningBenchmarks. `fusion` takes the place of both its fused batch norm
# and its XLA. At this length a CPU needs hours: add --quick, or --set measure.steps=3.
name: vgg16
model: vgg16
dataset: synthetic
optimizer: {type: sgd, learning_rate: 0.001, momentum: 0}
batch_size: 16
measure:
  steps: 100
sweep:
  layout: [nchw, nhwc]
  model.batch_norm: [false, true]
  fusion: [false, true]
