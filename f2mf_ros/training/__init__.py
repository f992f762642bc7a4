"""One loop, and a task for each network."""
