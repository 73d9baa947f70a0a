# Your own pictures go in `dataset: {type: tensors, path: FILE}`, with a `target` of [N, H, W].
name: unet
model: unet
dataset: {type: synthetic, shape: [3, 128, 128], labelled_axes: 2}
batch_size: 8
measure: {repeats: 3}
