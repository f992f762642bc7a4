# For `f2mf adapt`, which takes the model from the weights that it starts on, and ends the run by the clock.
base: default
pretrained: false
frozen: []
steps: 1000000
validate_every: 1000000
batch: 8
crop: 256
scale: [0.85, 1.15]
learning_rate: 3.0e-5
final_learning_rate: 1.0e-6
backbone_rate: 1.0
warm_up: 10
settle_norms: 0
rare_crops: 0.5
paste: 0.8  # Without it, a few scenes make it forget people and signs.
other_cameras: 0
street: 0.05
