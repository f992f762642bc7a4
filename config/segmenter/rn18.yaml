# The paper's single-frame model, with the default's data. It needs a GPU, and has run for a few steps only.
base: default
model:
  backbone: resnet18.tv_in1k
  pixels: 393216  # 832x480 for a 16:9 camera, 736x544 for 4:3
  feature_width: 128
  decoder_width: 128
  decoder_stages: 3
  detail_widths: null
steps: 6000
batch: 24
crop: 352
learning_rate: 1.5e-3
backbone_rate: 0.25
labels: 0.45
boxes: 0.45
loss_zoom: 1
validate_every: 3000
