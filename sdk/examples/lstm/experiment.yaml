# Your own text goes in `dataset: {type: tensors, path: FILE, tokens: true}`.
name: lstm
model: {type: lstm, classes: 10000}
dataset: {type: synthetic, shape: [35], tokens: true, labelled_axes: 1}
batch_size: 20
measure: {repeats: 3}
