# dlbench's scaling series: one batch of 4,096, split over 1, 2 and 4 GPUs, or shares of the cores.
# With fewer than four GPUs, add --allow unsupported. For real data, add --set dataset=mnist.
name: fcn5-scaling
model: fcn5
optimizer: {type: sgd, learning_rate: 0.05, momentum: 0.9}
cases:
  - {label: 1x4096, replicas: 1, batch_size: 4096}
  - {label: 2x2048, replicas: 2, batch_size: 2048}
  - {label: 4x1024, replicas: 4, batch_size: 1024}
