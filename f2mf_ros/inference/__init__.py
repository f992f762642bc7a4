"""Running a network fast: graphs, back ends and their cache."""
