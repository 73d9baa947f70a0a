# ResNet-50 on ImageNet-sized random pictures, in training and in inference. To start from
# torchvision's or timm's weights, add --set weights.load=model.safetensors.
name: resnet50
model: resnet50
dataset: synthetic
optimizer: {type: sgd, learning_rate: 0.01, momentum: 0.9}
batch_size: 16
sweep:
  phase: [train, infer]
