"""Generated scenes, whose labels, flow and geometry are exact."""
