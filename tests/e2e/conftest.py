import pytest

pytest.register_assert_rewrite("harness")

from harness import Stoker  # noqa: E402


@pytest.fixture
def stoker(tmp_path):
    driver = Stoker(tmp_path)
    yield driver
    assert driver.end_survivors() == [], "processes were left behind"
