# VGG16 on real pictures, with loading inside the step and beside it. `root` holds a folder for each
# class, or train and val with such folders: add --set dataset.root=FOLDER to name yours.
# At this length a CPU needs hours: add --quick, or --set measure.steps=3.
name: vgg16-images
model: vgg16
dataset: {type: image_folder, root: ~/data/imagenet}
optimizer: {type: sgd, learning_rate: 0.001, momentum: 0}
batch_size: 16
measure:
  steps: 100
  evaluate: false # ImageNet's 50,000 test pictures would take far longer than the steps
sweep:
  pipeline.mode: [direct, prefetch]
