# The shipped `large` segmenter: a head alone, with no adapters and no outlines, which a CPU can train.
base: default
model:
  pixels: 270000  # 686x392 for a 16:9 camera
  adapter_rank: 0
steps: 1400
batch: 6
crop: 280
learning_rate: 3.0e-3
warm_up: 20
loss_zoom: 1
outlines: null
