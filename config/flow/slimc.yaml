# A slim FlowNetC, of 2.3 MB. It searches 32 pixels each way in steps of 8, where the paper's searches 160 in steps of 16.
base: slims
model:
  network: correlation
  most_channels: 80
  normalise: true
  window: 9
  window_step: 1
match_loss: 0.3
