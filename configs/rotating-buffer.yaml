# The rotating GPU buffer: does uploading batch n + 1 while computing on batch n pay? `direct` is the
# unbuffered baseline. Every step checks that it ran on its own batch, and each case leaves a trace.
# A CPU has no upload, so there this shows only what filling a batch costs.
name: rotating-buffer
model: conv1d
dataset: counter
batch_size: 128
trace: true
sweep:
  pipeline.mode: [direct, prefetch]
