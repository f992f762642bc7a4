# A slim FlowNetC on a CPU's budget, with the default's data.
base: default
model:
  network: correlation
  width: 0.1875
  batch_norm: true
  normalise: true
steps: 6000
learning_rate: 2.0e-3
ease_in: 0.3
loss_power: 1.0
match_loss: 0.0
validate_every: 1000
