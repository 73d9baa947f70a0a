# Pretrains C3D with no labels, to tell UCF101's clips from shuffled ones, and saves its weights.
# If UCF101 is not in the default folder, add --set dataset.root=FOLDER.
name: c3d-order
model: c3d
dataset: {type: ucf101, split: 1, task: order}
optimizer: {type: adam, learning_rate: 1e-5, weight_decay: 1e-4}
batch_size: 10
measure:
  repeats: 1
  epochs: 1
weights: {save: pretrained.safetensors}
