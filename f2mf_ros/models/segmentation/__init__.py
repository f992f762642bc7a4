"""Networks that label one picture."""
