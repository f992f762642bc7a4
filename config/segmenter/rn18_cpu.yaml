# The shipped rn18 segmenter's stage, with --start on earlier weights.
base: rn18
pretrained: false
frozen: [conv1, bn1, layer1]
steps: 800
batch: 7
crop: 384
scale: [0.72, 1.15]
muon: true
learning_rate: 2.5e-3
backbone_rate: 0.4
warm_up: 15
labels: 0.76
boxes: 0.11
street: 0.02
paste: 0.2
other_cameras: 0.1
outlines: null
distillation:
  share: 0.11
  frames_per_drive: 2
  mirror: false
validate_every: 400
