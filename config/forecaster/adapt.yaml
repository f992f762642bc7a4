# For `f2mf adapt`, which takes the model from the weights that it starts on, and ends the run by the clock.
base: second
steps: 1000000
validate_every: 1000000
validation_samples: 2
learning_rate: 1.5e-4
warm_up: 10
settle_norms: 0
