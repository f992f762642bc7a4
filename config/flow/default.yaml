# The default flow network. The fields are explained in f2mf_ros/training/recipes/ and f2mf_ros/models/.
steps: 7000
batch: 4
learning_rate: 3.0e-3
warm_up: 50
weight_decay: 0.02
ease_in: 0.1
taught: 0.12
loss_power: 0.8
match_loss: 0.15
validate_every: 1000
