"""Pictures, sources, labelled sets and messages, with no torch and no ROS."""
