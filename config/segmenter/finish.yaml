# A short last stage, with --start on the result of `finetune`. Its crops look more like the pictures that it will get.
base: finetune
steps: 630
batch: 6
crop: 416
scale: [0.85, 1.2]
learning_rate: 3.0e-4
warm_up: 20
settle_norms: 0
labels: 0.45
paste: 0.1
other_cameras: 0.15
logit_offsets: {pedestrian: 0.6, bicyclist: 0.6}  # chosen on BDD100K pictures that were not trained on
