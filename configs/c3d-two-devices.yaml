# C3D on UCF101 on one device and on two, with 10 clips on each. If UCF101 is not in the default
# folder, add --set dataset.root=FOLDER. On a CPU, add --quick, or --set measure.steps=3.
name: c3d-two-devices
model: c3d
dataset: {type: ucf101, split: 1}
optimizer: {type: adam, learning_rate: 1e-5, weight_decay: 1e-4}
batch_size: 10
pipeline: {mode: prefetch, workers: 4, depth: 5}
measure:
  steps: 100
  evaluate: false
sweep:
  replicas: [1, 2]
