# The shipped default's long stage, with --start on earlier weights. A CPU core takes an hour.
base: default
pretrained: false
frozen: [conv_stem, bn1, blocks.0]
steps: 15400
batch: 8
crop: 320
scale: [0.68, 1.25]
muon: true
learning_rate: 4.0e-3
backbone_rate: 0.45
warm_up: 40
settle_norms: 0.92
paste: 0.2
other_cameras: 0.3
outlines: null
distillation:
  frames_per_drive: 3
  mirror: false
validate_every: 2500
