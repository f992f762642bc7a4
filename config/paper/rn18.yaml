# The paper's architecture, for a few minutes of video and a few thousand stills.
base: cityscapes
aspect: 1.5
max_rate: 20
views: 4
speed: [0.7, 1.5]
backwards: true
memory: 12
still_share: 0.6
rigid_until: 0.65
tied: true
near_start: true
flow_loss: 1.0
label_loss: 0.5
steps: 100000
batch: 64
muon: true
learning_rate: 2.0e-3
warm_up: 100
weight_decay: 0.05
validate_every: 100000
validate_every_s: 60
