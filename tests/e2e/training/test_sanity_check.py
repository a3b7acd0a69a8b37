"""One batch of each evaluation set is tried before step 1."""

import pytest

from harness import LEARNING, SCRIPTED
from python_configs import OWN_STEP

WITHOUT = "train.sanity_check=false"


@pytest.mark.slow
def test_an_error_in_evaluation_code_shows_before_the_first_step(stoker):
    broken = ["model.target=late_failing_nets:FailsAtOnce", "data.workers=0"]
    run = stoker.train(OWN_STEP, *broken, status=1)
    assert "KeyError: 'label'" in run.stderr
    assert "set train.sanity_check = false" in run.stderr
    assert (run.metrics(), run.status()["step"]) == ([], 0)


def test_every_set_is_tried_even_if_it_is_evaluated_only_at_the_end(stoker):
    test = "data.test={plugin='scripted_data', every='end', fault='error', fault_at=1}"
    run = stoker.train(SCRIPTED, test, status=2)
    assert "sample 1 of /scripted/inputs and /scripted/labels in data.test" in run.stderr
    assert run.metrics() == []


@pytest.mark.parametrize("more", [[], ["runtime.ranks=2", "runtime.device=simulated"]])
def test_hooks_and_results_are_as_without_it(stoker, more):
    run = stoker.train(LEARNING, *more, "hooks.spy.batches=with")
    assert run.outcome() == stoker.undisturbed(
        LEARNING, *more, "hooks.spy.batches=without", WITHOUT
    )
    assert sorted(stoker.lines("with")) == sorted(stoker.lines("without"))


@pytest.mark.slow
@pytest.mark.parametrize(("module", "built"), [("Logs", 1), ("LearnsFromEvaluating", 2)])
def test_a_model_is_built_again_only_if_evaluating_has_changed_it(stoker, module, built):
    overrides = [f"model.target=late_failing_nets:{module}", "data.workers=0"]
    run = stoker.train(OWN_STEP, *overrides)
    assert (stoker.lines("calls").count("built"), run.status()["restarts"]) == (built, 0)
    assert "no checkpoint" not in run.stderr
    assert run.outcome() == stoker.undisturbed(OWN_STEP, *overrides, WITHOUT)
