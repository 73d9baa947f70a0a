# Fits a picture with a hash grid and a small MLP, then reports the PSNR and saves the fit.
# To fit your own picture, add --set dataset.path=FILE.
name: hashgrid-fit
model: {type: fused_mlp, encoding: hashgrid}
dataset: image
batch_size: 16384
measure:
  repeats: 1
  warmup_steps: 0 # warm-up steps are updates too, and would add to the fit
  steps: 3840
