"""Reading ROS 1 and ROS 2 bags, with no ROS installed."""
