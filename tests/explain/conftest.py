import pytest

from lgkde import LGKDE
from tests.explain import samples


@pytest.fixture(scope="session")
def log_model():
    return LGKDE(epochs=2, trim=False).fit(samples.events(samples.normal_sessions(500)))


@pytest.fixture(scope="session")
def ring_model():
    return LGKDE(epochs=2, trim=False).fit(samples.rings(150))


@pytest.fixture(scope="session")
def log_drop():
    return samples.events(samples.normal_sessions(200, 1, "d") | samples.faulty_sessions(20))
