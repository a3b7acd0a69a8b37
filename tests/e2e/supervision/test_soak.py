import pytest

from soak import Soak


@pytest.mark.slow
def test_sixty_random_faults_change_nothing(stoker):
    soak = Soak(stoker, seed=1)
    soak.run(60)
    assert len({fault for fault, _ in soak.faults}) > 4
    assert soak.faults_after_a_step > 10
