# The shipped FlowNetS's first stage, sized for a CPU.
base: slims
steps: 7000
batch: 12
crop: [128, 128]
motion: [0.5, 12]
final_learning_rate: 8.0e-4
rendered: 2200
frames_per_drive: 6
loss_power: 0.8
validate_every: 7000
