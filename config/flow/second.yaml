# The default flow network's second stage, with --start on the first: larger motions, and two passes on coarse levels.
base: default
seed: 1
model:
  passes: 2
steps: 1500
batch: 3
crop: [256, 320]
motion: [0.7, 44]
learning_rate: 1.0e-3
warm_up: 20
ease_in: 0.0
taught: 0.08
loss_power: 0.9
validate_every: 1500
