name: mobilenet_v2
model: mobilenet_v2
batch_size: 32
measure: {repeats: 3}
