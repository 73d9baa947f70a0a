# A Llama in the sizes of SmolLM2-135M, with random weights, in llama-bench's two tests: reading a
# prompt of 512 tokens, and generating 128. For real weights, use `plugbench run FOLDER`.
name: llama-generate
phase: generate
batch_size: 1
measure: {repeats: 3, warmup_steps: 1}
cases:
  - label: pp512
    model: {type: llama, sequence_length: 512, new_tokens: 1}
  - label: tg128
    model: {type: llama, sequence_length: 1, new_tokens: 128}
