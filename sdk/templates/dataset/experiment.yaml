# Trains a small bundled model on the dataset, and reports its accuracy on the test split.
name: @NAME@
model: {type: fcn, hidden: [128], activation: relu}
dataset: {type: @NAME@, noise: 2}
optimizer: adam
batch_size: 64
measure: {repeats: 3, epochs: 3}
