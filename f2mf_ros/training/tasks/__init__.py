"""Each network's recipe, loss and validation."""
