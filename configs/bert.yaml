# BERT base as a classifier of 128 tokens, with random weights and data, in fine-tuning and in
# inference. Without `labels` it is a masked language model.
name: bert
model: {type: bert, labels: 2, sequence_length: 128, dropout: 0.1}
batch_size: 8
measure: {repeats: 3, warmup_steps: 1}
sweep:
  phase: [train, infer]
