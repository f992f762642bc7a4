# For `f2mf adapt`, which takes the model from the weights that it starts on, and ends the run by the clock.
base: second
pretrained: false
frozen: []
steps: 1000000
validate_every: 1000000
crop: 288
scale: [0.75, 1.3]
learning_rate: 5.0e-4
final_learning_rate: 1.0e-6
warm_up: 20
loss_zoom: 1
paste: 0.3
other_cameras: 0.15
street: 0.03
