# The paper's single-frame model on a CPU's budget, with the default's data. It made weights/rn18.
base: default
model:
  backbone: resnet18.tv_in1k
  feature_width: 128
  decoder_width: 128
  decoder_stages: 3
  detail_widths: null
steps: 800
crop: 256
scale: [0.55, 1.2]
learning_rate: 1.5e-3
backbone_rate: 0.15
frozen: [conv1, bn1, layer1]
warm_up: 20
other_cameras: 0.3
street: 0
validate_every: 400
distillation:
  share: 0.3
  interval: 0.79
  frames_per_drive: 30
