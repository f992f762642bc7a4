# The shipped FlowNetC's first stage, sized for a CPU.
base: slims_cpu
model:
  network: correlation
  most_channels: 80
  normalise: true
  window: 9
  window_step: 1
steps: 4200
motion: [0.5, 16]
rendered: 2400
match_loss: 0.3
