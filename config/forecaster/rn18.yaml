# The paper's F2MF on a CPU's budget. It made weights/rn18.
base: paper
steps: 700
batch: 6
learning_rate: 2.0e-3
warm_up: 20
max_rate: 6
mirror: false
validate_every: 350
validation_samples: 24
