# The default forecaster's second stage, with --start on the first: it gets used to the final segmenter.
base: default
seed: 1
steps: 1200
learning_rate: 8.0e-4
mirror: false
settle_norms: 0.25
validate_every: 600
validation_samples: 48
