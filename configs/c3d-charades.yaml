# C3D on the action intervals of Charades, with the test accuracy after the epoch.
# If Charades is not in the default folder, add --set dataset.root=FOLDER.
name: c3d-charades
model: c3d
dataset: charades
optimizer: {type: adam, learning_rate: 1e-5, weight_decay: 1e-4}
batch_size: 10
measure:
  repeats: 1
  epochs: 1
