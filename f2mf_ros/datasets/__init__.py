"""Data with ground truth, in the layouts that it is published in."""
