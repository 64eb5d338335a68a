import re

import keras
import pytest
from hypothesis import HealthCheck, settings

import resnet_keras as rk
from tests.helpers import SHARED

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_ignore_collect(collection_path):
    """The other tests import TensorFlow, and start a process of their own where they need JAX."""
    if keras.backend.backend() == "jax" and collection_path.is_file() and collection_path.name != "test_gpu.py":
        return True


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where ../shared exists, all data is at hand. Only missing hardware or an optional package excuses a test."""
    report = yield
    if (
        report.skipped
        and SHARED.parent.is_dir()
        and not re.search("no GPU|needs x86|could not import", reason := report.longrepr[2])
    ):
        report.outcome, report.longrepr = "failed", f"../shared exists, so this test may not be skipped. {reason}"
    return report


@pytest.fixture(autouse=True)
def seeded():
    keras.utils.set_random_seed(0)


@pytest.fixture(scope="session")
def pretrained():
    """ResNet-18 with its published weights."""
    try:
        return rk.ResNet18()
    except rk.WeightsError as error:
        if "download failed" not in str(error):
            raise
        pytest.skip(str(error))


@pytest.fixture
def mixed(request):
    keras.config.set_dtype_policy(request.param)
    yield request.param
    keras.config.set_dtype_policy("float32")
