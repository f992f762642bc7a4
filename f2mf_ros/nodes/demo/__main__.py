"""`python -m f2mf_ros.nodes.demo OUT [SOURCE [TOPIC [FPS]]]`. An empty argument is left at its default."""

import sys

from f2mf_ros.errors import F2MFError
from f2mf_ros.system.dds import isolate

if __name__ == "__main__":
    try:
        isolate()
        from f2mf_ros.nodes.demo.recorder import film  # It imports rclpy, which must come second.

        film(*sys.argv[1:])
    except (F2MFError, OSError) as error:
        sys.exit(f"demo: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
