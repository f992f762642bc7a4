#!/usr/bin/env bash
# Makes .venv/ and .venv/env.sh, on top of the sourced ROS 2 if there is one, and otherwise with ROS from wheels.
set -euo pipefail
cd "$(dirname "$0")/.."
venv=$PWD/.venv
pip=("$venv/bin/python" -m pip install --quiet)
requirements=()
for extra in ${EXTRAS-report train dev}; do requirements+=(-r "requirements-$extra.txt"); done
# A second run stays on the ROS of the first.
[ ! -f "$venv/ros.sh" ] || . "$venv/ros.sh"

# Prints a line that puts $2 at the front of the search path $1.
prepend() { [ -z "$2" ] || printf 'export %s=%q${%s:+:$%s}\n' "$1" "$2" "$1" "$1"; }

with_sourced_ros() {
  local python=${PYTHON:-python3}
  [ -x "$venv/bin/pip" ] || "$python" -m venv --system-site-packages "$venv"
  # Jetson's torch is a special build, and NumPy 2 breaks cv_bridge.
  "$python" scripts/keep_installed.py "$venv"
  "${pip[@]}" -c "$venv/constraints.txt" -r "$venv/requirements.txt" "${requirements[@]}"
  {
    for name in AMENT_PREFIX_PATH CMAKE_PREFIX_PATH LD_LIBRARY_PATH PYTHONPATH PATH; do prepend $name "${!name:-}"; done
    echo "export ROS_DISTRO=${ROS_DISTRO:-} ROS_VERSION=2 ROS_PYTHON_VERSION=3"
  } >"$venv/ros.sh"
}

with_ros_wheels() {
  local python=${PYTHON:-python$(<.python-version)}
  if ! "$python" -c 'import platform, sys; sys.exit(platform.machine() != "x86_64" or sys.version_info >= (3, 15))'; then
    echo "The ROS wheels need x86-64 and Python 3.14 or older: source a ROS 2, install python3.14, or run make with PYTHON=python3.12." >&2
    exit 1
  fi
  [ -x "$venv/bin/pip" ] || "$python" -m venv "$venv"
  "${pip[@]}" -r scripts/ros-wheels.txt -r requirements.txt "${requirements[@]}"
  # The wheels' CMake files name include folders of the machine that built them.
  local includes libraries=$venv/lib
  includes=$("$venv/bin/python" -c 'import numpy, sysconfig; print(sysconfig.get_path("include"), numpy.get_include(), sep=";")')
  find "$venv/share" -name '*.cmake' -exec sed -i "s#\"/opt/python/[^\"]*\"#\"$includes\"#" {} +
  for folder in "$venv"/lib/python3*/site-packages/ros_*.libs; do libraries+=:$folder; done
  {
    prepend AMENT_PREFIX_PATH "$venv"
    prepend CMAKE_PREFIX_PATH "$venv"
    prepend LD_LIBRARY_PATH "$libraries"
    # The last of these stops the wheels from starting every Python twice.
    echo "export ROS_DISTRO=kilted ROS_VERSION=2 ROS_PYTHON_VERSION=3 _ROS_WHEELS_BOOTSTRAP_COMPLETE=1"
  } >"$venv/ros.sh"
}

echo "Installing into .venv/. The first time, this downloads several GB."
if [ "${ROS_VERSION:-}" = 2 ] && [ ! -d "$venv/share/ament_index" ]; then with_sourced_ros; else with_ros_wheels; fi
{
  printf '. %q\n' "$venv/ros.sh" "$venv/bin/activate"
  printf '[ ! -f %q ] || . %q\n' "$venv/install/local_setup.sh"{,}
} >"$venv/env.sh"
