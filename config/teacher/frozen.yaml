# The shipped `large` segmenter: a head alone, with no adapters and no outlines, which a CPU can train.
base: default
model:
  pixels: 270000  # 686x392 for a 16:9 camera
  adapter_rank: 0
steps: 1900
batch: 8
crop: 280
muon: true
learning_rate: 3.0e-3
warm_up: 20
loss_zoom: 1
outlines: null
logit_offsets: {car: 0.8, pedestrian: 1.5, bicyclist: 1.5}  # chosen on BDD100K pictures that were not trained on
