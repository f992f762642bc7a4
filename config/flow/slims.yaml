# A slim FlowNetS, of 3.1 MB.
model:
  network: simple
  width: 0.5
  most_channels: 96
  batch_norm: true
  flow_scale: 5.0
steps: 30000
batch: 32
motion: [0.5, 20]
muon: true
learning_rate: 4.0e-3
warm_up: 50
weight_decay: 0.05
ease_in: 0.2
taught: 0.06
validate_every: 3000
