"""Examples to train on: sampling, augmentation and caches."""
