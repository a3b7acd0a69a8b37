import os
import re

import pytest

pytest.register_assert_rewrite("contract", "devices", "harness", "soak")

from harness import Stoker  # noqa: E402
from python_configs import TORCH  # noqa: E402

# Idle threads of OpenMP and OpenBLAS would spin on the cores that other tests need.
os.environ |= {"OMP_WAIT_POLICY": "passive", "OPENBLAS_THREAD_TIMEOUT": "4"}


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """A rare failure must be understood from its report, since CI keeps no folders."""
    report = yield
    if report.failed and (driver := getattr(item, "funcargs", {}).get("stoker")):
        for journal in sorted(driver.folder.glob("*/events.jsonl"))[:2]:
            lines = journal.read_text(errors="replace").splitlines()
            notable = [line[:400] for line in lines if not re.search('"(metrics|progress)"', line)]
            report.sections.append((f"the end of {journal}", "\n".join(notable[-12:])))
    return report


@pytest.fixture
def stoker(tmp_path):
    driver = Stoker(tmp_path)
    yield driver
    assert driver.end_survivors() == [], "processes were left behind"


@pytest.fixture(scope="session")
def torch_outcome(tmp_path_factory):
    """That of an undisturbed run of TORCH."""
    return Stoker(tmp_path_factory.mktemp("torch")).undisturbed(TORCH)


@pytest.fixture
def crew(request, stoker):
    """For devices.on."""
    stoker.environment |= request.param.environment()
    stoker.overrides = request.param.overrides()
    return request.param


@pytest.fixture
def another_user():
    """A prefix that runs a command as nobody, who may read all that we can."""
    if os.geteuid() != 0:
        assert not os.environ.get("CI"), "CI needs root"
        pytest.skip("only root can act as another user")
    reading = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", *reading]
