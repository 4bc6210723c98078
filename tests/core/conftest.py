import pytest

import framemr as fm


@pytest.fixture(autouse=True)
def serial_by_default():
    """A test that asks for `backend` overrides this."""
    with fm.options(backend="serial"):
        yield
