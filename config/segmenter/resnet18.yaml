# The paper's single-frame model on ResNet-18, for Cityscapes: about 250 epochs at full size. It needs a GPU,
# and has not been run on Cityscapes.
model:
  backbone: resnet18.tv_in1k
  pixels: 2097152  # 2048x1024
  feature_width: 128
steps: 52000
batch: 14
crop: 768
scale: [0.5, 2.0]
learning_rate: 4.0e-4
final_learning_rate: 1.0e-6
backbone_rate: 0.25
weight_decay: 1.0e-4
hold_out: 0.02
validate_every: 2000
