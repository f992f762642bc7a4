"""Recordings in and results out: sources, decoding, messages and drawing, with no torch and no ROS."""
