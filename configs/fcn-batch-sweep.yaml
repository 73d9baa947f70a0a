# dlbench's sweep of batch sizes, on random data of MNIST's shape.
# To include loading the real images, add --set dataset=mnist.
name: fcn-batch-sweep
dataset: synthetic
optimizer: {type: sgd, learning_rate: 0.05, momentum: 0.9}
sweep:
  batch_size: [342, 512, 1024, 2048, 4096]
cases:
  - model: fcn5
  - model: fcn8
