# dlbench's training run: fcn5 on MNIST, with the test accuracy after each epoch.
# `plugbench fetch mnist` gets the files. If you have them elsewhere, add --set dataset.root=FOLDER.
name: fcn5-mnist
model: fcn5
dataset: mnist
optimizer: {type: sgd, learning_rate: 0.05, momentum: 0.9}
batch_size: 1024
measure:
  repeats: 1
  epochs: 40
