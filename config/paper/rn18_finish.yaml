# The shipped rn18 forecaster's second stage, with --start: deformable layers, and the loss on the labels.
base: rn18_cpu
rigid_until: 0
steps: 300
batch: 6
learning_rate: 6.0e-4
final_learning_rate: 1.0e-6
warm_up: 10
settle_norms: 0
