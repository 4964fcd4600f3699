"""Configure pytest and Hypothesis for the whole test suite."""

import signal

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

pytest.register_assert_rewrite("reference_gradient", "reference_impurity")

_COMMON_SETTINGS = {"deadline": None, "database": None, "suppress_health_check": list(HealthCheck)}
settings.register_profile("quick", max_examples=40, derandomize=True, **_COMMON_SETTINGS)
settings.register_profile("long", max_examples=600, derandomize=False, **_COMMON_SETTINGS)
settings.load_profile("quick")


# A shell starts background jobs with SIGINT ignored. Restore the handler for the interrupt tests.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def limit_openmp_threads():
    """Limit the reference libraries to one OpenMP thread.

    OpenMP threads busy-wait, which is slow on a loaded machine. boostcore does not use OpenMP.
    """
    with threadpool_limits(1, "openmp"):
        yield
