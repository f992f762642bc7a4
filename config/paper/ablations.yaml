# For benchmarks/ablations.py on a CPU: narrow layers, and the paper's own losses alone, which treat F2F and F2M alike.
base: rn18_cpu
model:
  width: 48
  correlation_width: 32
  window: 5
tied: false  # F2F needs all its layers to move things by each horizon's amount.
backwards: false  # Variants without correlation depend on the prior that the camera moves forwards.
still_rounds: 32
rigid_until: 0.75
flow_loss: 0
label_loss: 0
steps: 1050
learning_rate: 8.0e-3
final_learning_rate: 1.0e-6
warm_up: 20
