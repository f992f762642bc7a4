"""Networks that forecast from a history of frames."""
