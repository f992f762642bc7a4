# The default segmenter's second stage, with --start on the first: pasted objects and a finer loss.
base: default
seed: 1
steps: 3300
learning_rate: 1.5e-3
final_learning_rate: 1.0e-4
frozen: [conv_stem, bn1]
scale: [0.75, 1.6]
loss_zoom: 2
paste: 0.5
other_cameras: 0.5
validate_every: 1100
distillation:
  share: 0.3
  interval: 0.79
  frames_per_drive: 30
