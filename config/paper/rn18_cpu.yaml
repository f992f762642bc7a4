# The shipped rn18 forecaster's first stage. It reuses a small set of features, which a CPU is slow to compute.
base: rn18
max_rate: 6
views: 1
speed: [1.0, 1.0]
still_share: 0.5
still_clips: 8
still_interval: 1
still_rounds: 28
rigid_until: 1
steps: 3400
batch: 8
learning_rate: 4.0e-3
final_learning_rate: 1.0e-4
warm_up: 30
label_examples: 2
validation_samples: 48
validate_every: 1700
validate_every_s: 0
