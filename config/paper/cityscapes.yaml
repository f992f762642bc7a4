# The paper's F2MF, for any segmenter: 160 epochs of Cityscapes' 2,975 clips. It has not been run on Cityscapes.
# Each ablation of Tables 3 to 5 is one of these settings; benchmarks/ablations.py lists them.
model:
  history: [0.54, 0.36, 0.18, 0.0]
  horizons: [0.18, 0.54]
  width: 128
  shared_layers: 6
  deformable: true
  normalise: true
  correlation: true
  window: 9
  f2f: true
  f2m: true
  warp: backward
steps: 39700
batch: 12
learning_rate: 5.0e-4
final_learning_rate: 1.0e-7
weight_decay: 0
validate_every: 1000
max_rate: 6  # every third frame, as in the paper
memory: 35
