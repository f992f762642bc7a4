"""`make demo`: plays a drive through the real nodes, and films and scores what they publish."""
