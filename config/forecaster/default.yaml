# The default forecaster. The fields are explained in f2mf_ros/training/recipes/ and f2mf_ros/models/.
model:
  motion: {width: 32}
  person_threshold: 0.08
steps: 10000
batch: 16
muon: true
learning_rate: 2.0e-3
warm_up: 100
weight_decay: 0.05
settle_norms: 0.8
max_rate: 20
reuse: 6
validate_every: 1000
validation_samples: 192
augmentation:
  stills: 0.25
  night: 0.1
