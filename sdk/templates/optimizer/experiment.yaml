# Fits a small bundled model to one generated batch, with the optimizer and with Adam.
name: @NAME@
model: {type: fcn, hidden: [256, 256], activation: relu}
dataset: {type: synthetic, shape: [128], classes: 10}
batch_size: 64
measure: {repeats: 3, warmup_steps: 5, steps: 100}
cases:
  - {label: @NAME@, optimizer: {type: @NAME@, learning_rate: 0.001}}
  - {label: adam, optimizer: {type: adam, learning_rate: 0.001}}
