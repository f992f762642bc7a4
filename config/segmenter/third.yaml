# The default segmenter's last stage, with --start on the second: a larger working size, and gentler changes of camera.
base: second
seed: 2
model:
  pixels: 340000  # 768x448 for a 16:9 camera, 672x512 for 4:3
steps: 2000
learning_rate: 7.0e-4
final_learning_rate: 1.0e-6
scale: [0.72, 1.3]
paste: 0.35
other_cameras: 0.4
validate_every: 1000
