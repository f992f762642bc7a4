# The light default. The fields are explained in f2mf_ros/training/recipes/ and f2mf_ros/models/.
model:
  backbone: mobilenetv4_conv_small.e2400_r224_in1k
  pixels: 245760  # 672x384 for a 16:9 camera, 576x416 for 4:3
  feature_width: 96
  decoder_width: 32
  decoder_stages: 2
  detail_widths: [64, 48, 32]
steps: 7500
batch: 8
crop: 320
scale: [0.7, 1.45]
learning_rate: 3.0e-3
backbone_rate: 0.25
frozen: [conv_stem, bn1, blocks.0]
warm_up: 100
weight_decay: 0.05
overlap_loss: 1.0
rare_crops: 0.4
other_cameras: 0.6
street: 0.03
validate_every: 500
distillation:
  share: 0.35
  masks:  # JAAD's bonnets, dashboards and mirrors, which the teacher cannot name
    "jaad_00[013-5]?.*": [[0, 0.79, 1, 1]]
    "jaad_0027.*": [[0, 0.79, 1, 1]]
    "jaad_0060.*": [[0, 0.79, 1, 1]]
    "jaad_006[1-9].*": &mirror [[0.7, 0, 1, 0.6], [0, 0.87, 1, 1]]
    "jaad_0070.*": *mirror
    "jaad_0[1-3]??.*": *mirror
