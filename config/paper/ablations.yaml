# For benchmarks/ablations.py: narrow layers, and the paper's own losses alone, which treat F2F and F2M alike.
base: rn18
model:
  width: 96
  correlation_width: 64
batch: 24
learning_rate: 3.0e-3
warm_up: 50
rigid_until: 0.8
flow_loss: 0
label_loss: 0
still_clips: 16
still_interval: 10
still_rounds: 200
