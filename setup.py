"""The part that needs no ROS, for pip. colcon builds from CMakeLists.txt."""

from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

manifest = ElementTree.parse("package.xml")


def requirements(name: str) -> list[str]:
    return Path(name).read_text().splitlines()


setup(
    name="f2mf_ros",
    version=manifest.findtext("version"),
    description=manifest.findtext("description"),
    license=manifest.findtext("license"),
    python_requires=">=3.10",  # Humble's
    packages=find_packages(include=["f2mf_ros*"]),
    package_data={"f2mf_ros": ["share/**/*"]},
    install_requires=requirements("requirements.txt"),
    extras_require={extra: requirements(f"requirements-{extra}.txt") for extra in ("report", "train")},
    entry_points={"console_scripts": ["f2mf = f2mf_ros.cli.main:main"]},
)
