# The slides' "+ft", with --start: a short run at a low rate on a set with true flow.
base: default
steps: 2000
learning_rate: 1.0e-4
ease_in: 0.0
validate_every: 200
