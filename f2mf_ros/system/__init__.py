"""Files, caches, logs, memory, devices and processes."""
