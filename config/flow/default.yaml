# The default flow network. The fields are explained in f2mf_ros/training/recipes/ and f2mf_ros/models/.
model:
  learned_refinement: true
  passes: 1
steps: 10000
batch: 16
crop: [256, 320]
motion: [0.5, 36]
muon: true
learning_rate: 2.0e-3
warm_up: 30
weight_decay: 0.02
taught: 0.06
loss_power: 0.8
match_loss: 0.15
validate_every: 1000
