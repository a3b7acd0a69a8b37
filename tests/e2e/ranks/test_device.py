"""A batch's way to a device, and the CUDA and NCCL modules on doubles of their libraries."""

import collections
import json
import os
import re

import pytest

from devices import doubles, on
from harness import BUILD, SCRIPTED

AUDITED = ["hooks.auditor={}", "data.valid=false", "train.log_every=1000"]


def audited_batches(stoker):
    return sum(map(int, stoker.lines("audits")))


@on("simulated-1", "gpu-1")
def test_no_buffer_is_reused_too_soon_in_100_000_batches(stoker, crew):
    endless = ["data.train.samples=1000", "train.steps=100000"]
    stoker.train(SCRIPTED, *AUDITED, *endless, "data.prefetch=1", "data.workers=0")
    assert audited_batches(stoker) == 100_000


@on("simulated-1", "simulated-3", "double-1", "gpu-1")
def test_nor_on_the_smallest_ring_with_loaders(stoker, crew):
    stoker.train(SCRIPTED, *AUDITED, "train.steps=2000", "data.prefetch=1", "data.workers=2")
    assert audited_batches(stoker) == 2000 * crew.ranks


@on("double-1")
def test_the_audit_notices_a_missing_wait(stoker, crew):
    careless = {"DOUBLE_IGNORES_WAITS": "1"}
    run = stoker.train(SCRIPTED, *AUDITED, "train.steps=2000", env=careless, status=None)
    assert "the device has seen other data than the host" in run.stderr


@on("simulated-1", "double-1", "gpu-1")
def test_slots_that_grow_arrive_whole(stoker, crew):
    growing = ["data.train={ragged=true, samples=30}", "data={shuffle=false, prefetch=1}"]
    stoker.train(SCRIPTED, *AUDITED, *growing, "hooks.auditor.field=pairs")
    assert audited_batches(stoker) == 24


@on("double-1", "gpu-1")
def test_the_gpus_memory_is_in_the_journal(stoker, crew):
    run = stoker.train(SCRIPTED, *AUDITED, "train.steps=2000")
    readings = [each["values"].get("system/gpu0_memory_bytes") for each in run.events("readings")]
    assert max(filter(None, readings)) >= 1 << 20


@on("double-1")
def test_the_steady_state_allocates_nothing_and_copies_only_pinned_memory(stoker, crew):
    def costly_calls(steps):
        stoker.train(SCRIPTED, *AUDITED, f"train.steps={steps}", out=f"run-{steps}")
        calls = collections.Counter(stoker.lines("calls"))
        (stoker.folder / "calls").unlink()
        return calls

    short = costly_calls(50)
    assert short == costly_calls(1000)
    assert short["cuMemHostUnregister"] == short["cuMemHostRegister"] > 1
    assert short["a copy with pageable memory"] == 1  # the auditor's


@on("double-1")
def test_a_driver_that_refuses_to_pin_the_ring_gets_staging_buffers(stoker, crew):
    growing = ["data.train={ragged=true, samples=30}", "hooks.auditor.field=pairs"]
    run = stoker.train(SCRIPTED, *AUDITED, *growing, env={"DOUBLE_FAULT": "cuMemHostRegister 3 1"})
    assert run.stderr.count("the driver refuses to pin the ring") == 1
    assert audited_batches(stoker) == 24
    assert stoker.lines("calls").count("a copy with pageable memory") == len(stoker.lines("audits"))


@on("double-1")
@pytest.mark.parametrize(
    ("fault", "verdict"),
    [
        ("cuEventQuery 12 700", "cannot finish the GPU's work: CUDA_ERROR_ILLEGAL_ADDRESS"),
        ("cuMemcpyAsync 5 999", "cannot copy to the GPU"),
        ("cuLaunchKernel 5 700", "cannot convert a batch on the GPU"),
        ("cuDevicePrimaryCtxRetain 1 46", "cannot open the GPU"),
        ("cuEventQuery 12 -1", "has made no progress for 1s"),
        ("cuMemcpyAsync 5 -1", "has made no progress for 1s"),
        ("cuMemcpyAsync 1 -1", "has made no progress for 1s"),
    ],
)
def test_a_driver_that_fails_or_blocks_gets_a_fresh_process(stoker, crew, fault, verdict):
    watched = [*AUDITED, "checkpoint.every_steps=2", "runtime.hang_timeout=1s"]
    run = stoker.train(SCRIPTED, *watched, env={"DOUBLE_FAULT": fault, "DOUBLE_ONCE": "struck"})
    (report,) = run.reports()
    assert report.startswith("rank 0 ")
    assert verdict in report.splitlines()[0]
    assert run.outcome() == stoker.undisturbed(SCRIPTED, *AUDITED)


@on("double-1")
def test_running_out_of_gpu_memory_names_the_cure_and_is_not_retried(stoker, crew):
    run = stoker.train(SCRIPTED, env={"DOUBLE_FAULT": "cuMemAlloc 1 2"}, status=1)
    assert re.search(r"allocate \d+ bytes on the GPU: CUDA_ERROR_OUT_OF.*batch_size", run.stderr)
    assert run.status()["restarts"] == 0


@pytest.mark.slow
@on("double-2")
@pytest.mark.parametrize("fault", ["ncclCommGetAsyncError 9 2", "ncclAllReduce 3 3"])
def test_an_error_in_nccl_restarts_the_group(stoker, crew, fault):
    scripted = {"DOUBLE_FAULT": fault, "DOUBLE_ONCE": "struck"}
    run = stoker.train(SCRIPTED, "hooks.teammate={}", env=scripted)
    assert re.search(r"NCCL cannot .*: a scripted result: its detail", run.reports()[0])
    assert set(run.series("sum_of_ranks").values()) == {3}


@on("double-2")
@pytest.mark.parametrize("fault", ["ncclCommGetAsyncError 1 5", "ncclAllReduce 3 4"])
def test_a_misuse_of_nccl_is_not_retried(stoker, crew, fault):
    run = stoker.train(SCRIPTED, "hooks.teammate={}", env={"DOUBLE_FAULT": fault}, status=1)
    assert re.search(r"NCCL cannot .*its detail; check the NCCL_ variables", run.status()["reason"])
    assert run.status()["restarts"] == 0


@on("double-2")
@pytest.mark.parametrize(
    ("given", "is_deterministic", "used"), [(None, "false", 0), ("1", "false", 1), ("1", "true", 0)]
)
def test_nccls_inexact_sums_are_off(stoker, crew, given, is_deterministic, used):
    words = ["hooks.teammate={}", f"runtime.deterministic={is_deterministic}"]
    stoker.train(SCRIPTED, *words, env={"NCCL_NVLS_ENABLE": given})
    assert stoker.lines("calls").count(f"NVLS {used}") == 2


@on("double-2")
def test_when_nccl_never_gets_ready_no_rank_is_blamed(stoker, crew):
    for_ever_in_progress = {"DOUBLE_FAULT": "ncclCommGetAsyncError 1 7"}
    watched = ["hooks.teammate={}", "runtime={hang_timeout='1s', max_restarts=0}"]
    run = stoker.train(SCRIPTED, *watched, env=for_ever_in_progress, status=1)
    assert "so the culprit is undetermined" in run.status()["reason"]


def test_auto_takes_every_visible_gpu_and_says_so(stoker):
    machine = doubles(DOUBLE_GPUS=4, CUDA_VISIBLE_DEVICES="3,1")
    run = stoker.train(SCRIPTED, "runtime.ranks=auto", "hooks.teammate={}", env=machine)
    assert 'is "cuda", since 2 GPUs are visible (Test Double)' in run.messages()
    used = sorted(line for line in stoker.lines("calls") if line.startswith(("GPU", "NCCL")))
    assert used == ["GPU 1", "GPU 3", "NCCL on =lo", "NCCL on =lo"]
    message = stoker.refused(SCRIPTED, "runtime.ranks=3", env=machine)
    assert "3 ranks on a node need a GPU each, but it has only 2" in message


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"DOUBLE_GPUS": 0}, "the driver finds no GPU"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "CUDA_VISIBLE_DEVICES='' leaves no GPU"),
        ({"DOUBLE_CAPABILITY": 70}, "GPU 0 (Test Double) has compute capability 7.0"),
        ({"DOUBLE_DRIVER": 11040}, "the driver supports CUDA 11.4"),
        ({"DOUBLE_FAULT": "cuInit 1 803"}, "cannot start CUDA: CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"),
    ],
)
def test_without_a_usable_gpu_auto_says_why_and_cuda_is_refused(stoker, machine, reason):
    assert f'is "cpu", since {reason}' in stoker.train(SCRIPTED, env=doubles(**machine)).stderr
    message = stoker.refused(SCRIPTED, "runtime.device=cuda", env=doubles(**machine))
    assert f'runtime.device is "cuda", but {reason}' in message


def test_a_gpu_that_the_build_has_no_code_for_is_not_retried(stoker):
    run = stoker.train(SCRIPTED, env=doubles(DOUBLE_FAULT="cuModuleLoadData 1 209"), status=2)
    assert 'runtime.ranks = 1 leaves 1 GPU idle, which "auto" would use' in run.stderr
    assert ("STOKER_CUDA_ARCHITECTURES" in run.stderr, run.reports()) == (True, [])


def test_cuda_is_refused_on_this_machine_without_its_gpus(stoker):
    assert 'or set runtime.device = "cpu"' in stoker.refused(SCRIPTED, "runtime.device=cuda")
    assert 'did you mean "cuda"?' in stoker.refused(SCRIPTED, "runtime.device=gpu")


def test_a_driver_that_hangs_while_gpus_are_counted_is_named(stoker):
    hanging = doubles(DOUBLE_FAULT="cuInit 1 -1")
    message = stoker.refused(SCRIPTED, "runtime.setup_timeout=1s", env=hanging)
    assert re.search(r"looking for GPUs made no progress(.*\n)*.*cuInit", message)


def test_auto_stays_with_the_checkpoints_device(stoker):
    run = stoker.train(SCRIPTED, "hooks.spy.stop_after=2", status=143)
    stoker.train(SCRIPTED, "--resume", env=doubles())
    assert 'is "cpu", since the checkpoint was made there' in run.messages()
    assert "bit for bit" not in run.messages()


@on("simulated-1", "gpu-1")
def test_bench_delivers_to_the_device(stoker, crew):
    result = stoker("bench", stoker.write("c.toml", SCRIPTED), *crew.overrides(), "--json")
    assert json.loads(result.stdout)["device"] == crew.overrides()[0].partition("=")[2]


@on("cpu-2", "simulated-2", "double-3", "gpu-1")
def test_doctor_runs_its_suite_on_what_it_finds(stoker, crew):
    asked = ["--device", "simulated"] if crew.kind == "simulated" else []
    found = json.loads(stoker("doctor", "--json", *asked).stdout)
    last = found["suites"][-1]
    assert last["device"] == crew.overrides()[0].partition("=")[2]
    assert last["ranks"] == (len(found["gpus"]) or 2)
    assert list(last["checks"].values()) == [""] * (4 if crew.kind == "cpu" else 7)
    assert crew.kind == "cpu" or last["ring_bytes_per_s"] > 0


def test_doctor_reports_the_machine(stoker):
    limited = [
        "prlimit",
        "--nofile=300",
        "taskset",
        "--cpu-list",
        str(min(os.sched_getaffinity(0))),
    ]
    text = stoker("doctor", prefix=limited).stdout
    assert re.match(r"CPUs: +a budget of 1,.*\nmemory: .*\nlimits: +open files 300,", text)
    assert re.search(r"ptrace: +allowed\nGPUs: +none: \w.*\nNCCL: ", text)
    refused = stoker("doctor", prefix=[BUILD / "tests/without_ptrace"]).stdout
    assert re.search(r"ptrace: +refused", refused)


def test_doctor_fails_on_a_missing_or_broken_gpu(stoker):
    assert "no GPU to test" in stoker("doctor", "--device", "cuda", status=1).stderr
    broken = doubles(DOUBLE_GPUS=1, DOUBLE_FAULT="cuLaunchKernel 1 700")
    text = stoker("doctor", env=broken, status=1).stdout
    assert re.search(
        r"GPU 0: +Test Double, 16.0 GiB\ndriver: +for CUDA 1\d\.\d\nNCCL: +2.99.1", text
    )
    assert re.search(r"FAILED .*CUDA_ERROR_ILLEGAL_ADDRESS", text)


def test_doctor_finds_a_driver_that_ignores_a_wait(stoker):

    careless = doubles(DOUBLE_GPUS=1, DOUBLE_IGNORES_WAITS=1)
    text = stoker("doctor", env=careless, status=1).stdout
    assert re.search(r"FAILED +no buffer is reused too soon: .*batch \d+ held the data", text)
