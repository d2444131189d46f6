import pytest


@pytest.fixture
def lab(lab):
    lab.attach()
    return lab
