import pytest

from lgkde import LGKDE
from tests.detector.samples import molecules, rings


@pytest.fixture(scope="session")
def on_rings():
    return LGKDE(epochs=3).fit(rings(120))


@pytest.fixture(scope="session")
def on_molecules():
    return LGKDE(epochs=12).fit(molecules(500))
