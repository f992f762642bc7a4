# The shipped `flownetc`: a slim FlowNetC.
base: slims
model:
  network: correlation
  most_channels: 80
  normalise: true
