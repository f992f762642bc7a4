# A slim FlowNetC, of 2.9 MB.
base: slims
model:
  network: correlation
  most_channels: 80
  normalise: true
