# The light segmenter at length. It needs a GPU, and has run for a few steps only.
# The fields are explained in f2mf_ros/training/recipes/ and f2mf_ros/models/.
model:
  backbone: mobilenetv4_conv_small.e2400_r224_in1k
  pixels: 340000  # 768x448 for a 16:9 camera, 672x512 for 4:3
  feature_width: 96
  decoder_width: 32
  decoder_stages: 2
  detail_widths: [64, 48, 32]
  ego_vehicle: true
steps: 16000
batch: 32
crop: 384
scale: [0.7, 1.45]
learning_rate: 4.0e-3
backbone_rate: 0.4
warm_up: 100
weight_decay: 0.05
labels: 0.3
boxes: 0.55
regions: 0.0  # The teacher has learnt them, and labels the same pictures.
street: 0.02
distillation:
  share: 0.13
  mirror: true
hold_out: 0.05
overlap_loss: 1.0
loss_zoom: 2
rare_crops: 0.4
paste: 0.3
other_cameras: 0.5
validate_every: 4000
