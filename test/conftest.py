import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

# Before the package is imported, so that the tests and their subprocesses leave the user's cache alone.
# The workers of a parallel run inherit this one, so each engine is built once.
if "PYTEST_XDIST_WORKER" not in os.environ:
    CACHE = TemporaryDirectory(prefix="f2mf-test-")
    os.environ["XDG_CACHE_HOME"] = CACHE.name

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("F2MF_DATA"):
        pytest.skip("F2MF_DATA does not name the real data")
    return Path(os.environ["F2MF_DATA"]).resolve()


@pytest.fixture(scope="session")
def shared_pipeline():
    from f2mf_ros.runtime import Pipeline

    return Pipeline(device="cpu")


@pytest.fixture
def pipeline(shared_pipeline):
    """The shipped weights, with an empty history."""
    shared_pipeline.reset()
    return shared_pipeline


@pytest.fixture(scope="session")
def tiny_weights(tmp_path_factory):
    from support.weights import write_tiny_weights

    return write_tiny_weights(tmp_path_factory.mktemp("tiny"))
