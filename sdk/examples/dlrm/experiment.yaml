# Your own clicks go in `dataset: {type: tensors, path: FILE}`, with a tensor named `categories`.
name: dlrm
model: {type: dlrm, tables: [100000, 10000, 1000, 100]}
dataset: {type: synthetic, categories: [100000, 10000, 1000, 100]}
batch_size: 2048
measure: {repeats: 3}
