# The study of C3D_ActionRecognition: loading each batch inside the step, against 4 loader threads
# and a queue of 5 batches. If UCF101 is not in the default folder, add --set dataset.root=FOLDER.
# At this length a CPU needs hours: add --quick, or --set measure.steps=3.
name: c3d-ucf101
model: c3d
dataset: {type: ucf101, split: 1}
optimizer: {type: adam, learning_rate: 1e-5, weight_decay: 1e-4}
batch_size: 10
measure:
  steps: 100
  evaluate: false
cases:
  - {label: direct, pipeline: {mode: direct}}
  - {label: prefetch, pipeline: {mode: prefetch, workers: 4, depth: 5}}
