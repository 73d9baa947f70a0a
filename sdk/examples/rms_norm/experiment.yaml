name: rms_norm
model: normed_mlp
measure: {repeats: 3}
