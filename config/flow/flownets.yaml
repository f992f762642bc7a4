# The paper's FlowNetS, for Flying Chairs. It needs a GPU, and has not been run in full.
model:
  network: simple
steps: 600000
batch: 8
crop: [320, 448]
learning_rate: 1.0e-4
warm_up: 10000
weight_decay: 4.0e-4
generated: 0.0
validate_every: 5000
validation_samples: 640
