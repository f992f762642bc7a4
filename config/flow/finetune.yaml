# The paper's "+ft", with --start: a short run at a low rate on a set with true flow.
steps: 2000
batch: 4
learning_rate: 1.0e-4
warm_up: 50
weight_decay: 0.02
taught: 0.12
loss_power: 0.8
match_loss: 0.15
validate_every: 200
