# The shipped default's last stage, with --start on earlier weights. A CPU can run it.
base: default
pretrained: false
frozen: [conv_stem, bn1, blocks.0]
steps: 4800
batch: 8
crop: 288
scale: [0.68, 1.25]
learning_rate: 2.0e-3
backbone_rate: 0.35
warm_up: 40
settle_norms: 0.85
paste: 0.25
other_cameras: 0.3
outlines: null
distillation:
  frames_per_drive: 5
  mirror: false
validate_every: 900
