# The default forecaster: F2MF with time as an input and the detail path.
# The fields are explained in f2mf_ros/training/recipes/ and f2mf_ros/models/.
model:
  history: [0.33, 0.2, 0.07, 0.0]
  horizons: [0.05, 1.0]
  time_input: true
  width: 48
  squeeze: true
  correlation_width: 32
  window: 5
  detail_width: 32
steps: 6500
batch: 3
learning_rate: 3.0e-3
warm_up: 50
weight_decay: 0.02
max_rate: 15
speed: [0.7, 1.6]
settle_norms: 0.4
validate_every: 500
