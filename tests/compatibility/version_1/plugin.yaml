# What plugin_numbers.json holds the numbers of. Five steps of 4 pass the end of an epoch of 10.
device: reference
threads: 2
seed: 7
optimizer: {schedule: {type: cosine, warmup_steps: 2}}
measure: {repeats: 1, warmup_steps: 0, steps: 5}
cases:
  - {label: 1-D, model: {type: every_op_1d, pace: fast}, weights: {save: every_op.safetensors}}
  - {label: 2-D, model: every_op_2d, optimizer: {clip_norm: 0.5}, pipeline: {mode: prefetch}}
  - {label: 3-D, model: every_op_3d, dataset: {theme: land}, pipeline: {shuffle: false}}
  - {label: expanded, model: {type: every_op_1d, pace: fast}, fusion: false}
  - {label: loaded, model: every_op_1d, phase: infer, weights: {load: every_op.safetensors}}
  - {label: accuracy, model: classifier}
  - {label: whole, model: regression, optimizer: {clip_norm: 2}}
