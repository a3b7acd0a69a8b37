import os

import pytest

from clearml_remote import Remote
from clearml_stand_in import ClearMl


@pytest.fixture
def stand_in():
    with ClearMl() as server:
        yield server
    assert server.complaints == []


@pytest.fixture
def clearml(stand_in):
    """The stand-in, or with STOKER_TEST_CLEARML=1 the server that the CLEARML_ variables name."""
    is_real = os.environ.get("STOKER_TEST_CLEARML")
    real = {name: value for name, value in os.environ.items() if name.startswith("CLEARML_")}
    return Remote(real if is_real else stand_in.environment)
