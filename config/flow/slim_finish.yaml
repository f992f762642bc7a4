# The second stage of the shipped FlowNetS and FlowNetC, with --start: larger crops, and larger motion.
steps: 2600
batch: 4
crop: [192, 256]
motion: [0.5, 16]
muon: true
learning_rate: 1.5e-3
warm_up: 20
weight_decay: 0.05
settle_norms: 0.85
rendered: 2400
taught: 0.06
frames_per_drive: 6
loss_power: 0.8
match_loss: 0.1
validate_every: 1300
