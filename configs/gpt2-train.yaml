# Trains GPT-2 small from random weights on random tokens. For real text, add
# --set 'dataset={type: tokens, path: train.bin}', and on a GPU --set precision=bf16.
name: gpt2-train
model: {type: gpt2, sequence_length: 256}
optimizer: {type: adam, learning_rate: 0.0006, beta2: 0.95, weight_decay: 0.1, decoupled: true, clip_norm: 1}
batch_size: 4
measure: {repeats: 3, warmup_steps: 1}
