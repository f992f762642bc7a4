# The class-free motion forecaster. The fields are explained in f2mf_ros/training/recipes/ and f2mf_ros/models/.
steps: 20000
batch: 32
muon: true
learning_rate: 3.0e-3
warm_up: 100
weight_decay: 0.05
settle_norms: 0.9
reuse: 6
validate_every: 2000
validation_samples: 192
augmentation:
  stills: 0.08
  sprites: 0.4
