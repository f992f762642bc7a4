# A small head on a frozen DINOv2. The fields are explained in f2mf_ros/training/recipes/.
steps: 2500
batch: 8
learning_rate: 3.0e-3
warm_up: 30
weight_decay: 0.05
overlap_loss: 1.0
validate_every: 500
