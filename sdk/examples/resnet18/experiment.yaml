name: resnet18
model: resnet18
batch_size: 32
measure: {repeats: 3}
