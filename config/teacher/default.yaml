# The teacher at length, with adapters and outlines. It needs a GPU, and has run for a few steps only.
# The fields are explained in f2mf_ros/training/recipes/ and f2mf_ros/models/.
model:
  backbone: vit_base_patch14_dinov2.lvd142m
  layers: [2, 5, 8, 11]
  token_channels: 768
  pixels: 400000  # 840x476 for a 16:9 camera
  width: 192
  head: detail
  adapter_rank: 8
  ego_vehicle: true
steps: 6000
batch: 16
crop: 448
scale: [0.8, 1.5]
learning_rate: 2.0e-3
backbone_rate: 0.25
warm_up: 60
weight_decay: 0.05
labels: 0.55
boxes: 0.34
regions: 0.1
street: 0.01
hold_out: 0.05
overlap_loss: 1.0
loss_zoom: 2
rare_crops: 0.4
paste: 0.2
other_cameras: 0.6
validate_every: 2000
distillation:
  share: 0.0  # It would learn nothing from an earlier teacher's labels of pictures that have no boxes.
  frames_per_drive: 4  # A drive's regions are the same in all its frames.
