# What results.json is the outcome of.
model: {type: fcn, hidden: [8]}
dataset: {type: synthetic, shape: [6], classes: 3}
device: cpu
batch_size: 4
threads: 1
measure: {repeats: 4, warmup_steps: 1, steps: 3, eval_every: 3}
sweep: {replicas: [1, 2]}
