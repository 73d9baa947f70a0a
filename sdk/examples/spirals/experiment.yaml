name: spirals
model: {type: fcn, hidden: [64, 64], activation: tanh}
dataset: {type: spirals, arms: 3}
optimizer: {type: adam, learning_rate: 0.01}
batch_size: 128
measure: {repeats: 3, epochs: 10}
