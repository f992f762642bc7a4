# For `f2mf adapt`, which takes the model from the weights that it starts on, and ends the run by the clock.
base: rn18
views: 1
rigid_until: 0
steps: 1000000
validate_every: 1000000
validate_every_s: 0
validation_samples: 2
batch: 8
label_examples: 2
learning_rate: 1.0e-4
warm_up: 10
settle_norms: 0
