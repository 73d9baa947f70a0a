# How long fcn5 takes to reach 97% on MNIST's test set, evaluation included.
# `plugbench fetch mnist` gets the files. If you have them elsewhere, add --set dataset.root=FOLDER.
name: time-to-accuracy
model: fcn5
dataset: mnist
optimizer:
  type: adam
  learning_rate: 0.001
  clip_norm: 1
  schedule: {type: cosine, warmup_steps: 100}
batch_size: 256
measure:
  repeats: 5 # each with its own seed; the fastest and the slowest are dropped
  until: {metric: accuracy, at_least: 0.97}
  eval_every: 100
  epochs: 10 # a repeat that has not arrived by then has missed
