# What LAMB's two norms cost, beside Adam.
name: lamb
model: fcn5
batch_size: 256
measure: {repeats: 3}
cases:
  - {label: lamb, optimizer: lamb}
  - {label: adam, optimizer: adam}
