# For `f2mf adapt`, which takes the model from the weights that it starts on, and ends the run by the clock.
base: default
steps: 1000000
batch: 3
kept_batches: 8
validate_every: 1000000
validation_samples: 2
muon: false
learning_rate: 2.0e-4
warm_up: 10
settle_norms: 0
augmentation:  # The camera is to be learnt as it is.
  stills: 0
  zoom: 0
  night: 0
