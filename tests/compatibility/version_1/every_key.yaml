# Every key of version 1, and each form that a value may take. every_key.json holds the cases.
name: every-key
x-shared: &short {repeats: 1, warmup_steps: 1, steps: 3}
model: {type: fcn, hidden: [5, 4], activation: relu, classes: 3, sha256: null}
dataset: {type: synthetic, shape: [6], classes: 3, samples: 0x10, sha256: null}
optimizer:
  type: sgd
  learning_rate: .05
  momentum: 9e-1
  nesterov: yes
  weight_decay: 0.01
  clip_norm: 1.5
  sha256: null
batch_size: "4"
threads: 1
device: reference
precision: float32
phase: training
replicas: 1
devices: null
seed: 1_0
layout: channels_first
fusion: off
cuda_graph: false
algorithms: direct
verify: false
trace: false
pipeline: {mode: prefetch, workers: 2, depth: 3, shuffle: true}
measure:
  <<: *short
  evaluate: true
  log_every: 2
  cooldown_seconds: 0.001
  timeout_seconds: 500
weights: {load: fcn.safetensors, save: end.safetensors}
sweep:
  optimizer.learning_rate: [0.05]
cases:
  - {optimizer.schedule: {type: step, warmup_steps: 1, step_size: 1, gamma: 0.5}, trace: true}
  - label: cosine
    optimizer:
      type: adam
      beta1: 0.8
      beta2: 0.9
      epsilon: 1e-6
      weight_decay: 0.1
      decoupled: true
      schedule: {type: cosine, total_steps: 6, final_factor: 0.1}
    measure: {epochs: 2, eval_every: 3}
    pipeline: {mode: direct}
    sweep: {batch_size: [4, 8]}
  - {label: at most, measure: {until: {metric: loss, at_most: 100}}}
  - {label: at least, measure: {eval_every: 1, until: {metric: accuracy, at_least: 0}}}
  - label: timed
    phase: inference
    measure: {seconds: 0.01}
    pipeline: {mode: resident}
    weights: {load: "${FIXTURES}/fcn.safetensors", save: null}
  - {label: gpus, device: "gpu:1", precision: half, layout: nhwc}
  - {label: replicas, device: cuda, replicas: 2, devices: [0, 2]}
