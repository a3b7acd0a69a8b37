"""A script that stands still is reported and ended, and one that moves is left alone."""

import json
import os
import re
import signal

import pytest

from devices import doubles
from harness import section, wait_until
from scripting import IMPATIENT, compile_c, execute, finish, hold, script
from servers import Server

STUCK = {
    "waits for a lock": "threading.Event().wait()",
    "sleeps in a loop": "while True: time.sleep(0.05)",
    "has its own tracebacks": """
        import traceback
        traceback.format_list = traceback.extract_stack = None
        time.sleep(999)
    """,
    "spins": "while True: pass",
    # The line of its first, short stall must not be taken for that of the hang.
    "holds the GIL": """
        from stoker._process import process
        while not process.script.status.place: time.sleep(0.01)
        ctypes.PyDLL(None).pause()
    """,
    "has a heartbeat": """
        import stoker
        def beat():
            while True: open(os.devnull, "w").write("alive"); stoker.log("a", 1); time.sleep(0.05)
        threading.Thread(target=beat, daemon=True).start()
        os.read(os.pipe()[0], 1)
    """,
}


@pytest.mark.parametrize("how", STUCK)
def test_a_script_that_stands_still_is_ended_with_its_stacks(stoker, how):
    body = STUCK[how].strip().replace("\n        ", "\n    ")
    run = execute(stoker, script(stoker, f"def train():\n    {body}\ntrain()"), IMPATIENT, status=1)
    (report,) = run.reports()
    assert re.match(r"rank 0 \(pid \d+\) has made no progress for 2s \(runtime.hang_t", report)
    assert re.search(r'train.py", line \d+,? in train', section(report, "Stacks"))
    assert "(libc.so.6" in section(report, "Stacks")
    assert ("at train.py:" in run.summary["reason"]) == (how != "holds the GIL")


HEALTHY = {
    "computes in one line": "while time.time() < end: sum(each * each for each in range(1000))",
    "computes in one call": "import hashlib\nthreading.Thread(target=hashlib.pbkdf2_hmac, "
    "args=('sha1', b'', b'', 2**31 - 1), daemon=True).start()\ntime.sleep(5)",
    "counts": "signal.signal(signal.SIGALRM, lambda *_: sys.exit()); signal.alarm(5)\n"
    "count = 0\nwhile True: count += 1",
    "compiles": "while time.time() < end: subprocess.run(['cc', '-xc', '-c', os.devnull])",
    "waits for a busy child": "subprocess.run(['timeout', '5', 'sha1sum', '/dev/zero'])",
    "mostly waits for a device": """
        def evaluate():
            for batch in range(25): time.sleep(0.2)
        evaluate()
    """,
    "downloads in a pool": """
        from multiprocessing.pool import ThreadPool
        def fetch(_):
            while time.time() < end: open(os.devnull, "w").write("x" * 4000); time.sleep(0.1)
        ThreadPool(8).map(fetch, range(8))
    """,
    "uploads after its ranks": """
        if os.fork() == 0:
            import stoker._process; stoker._process.process.script.become_rank()
            time.sleep(0.5); os._exit(0)
        os.wait()
        while time.time() < end: open(os.devnull, "w").write("x"); time.sleep(0.05)
    """,
    "downloads": """
        import socket
        near, far = socket.socketpair()
        def trickle():
            while time.time() < end: far.send(b"x"); time.sleep(0.05)
            far.close()
        threading.Thread(target=trickle, daemon=True).start()
        near.recv(10**6, socket.MSG_WAITALL)
    """,
}


@pytest.mark.slow
@pytest.mark.parametrize("how", HEALTHY)
def test_a_silent_script_that_moves_is_reported_and_never_ended(stoker, how):
    source = "end = time.time() + 5\n" + HEALTHY[how].strip().replace("\n        ", "\n")
    run = execute(stoker, script(stoker, source), "runtime.hang_timeout=1s")
    assert run.reports() == []
    assert re.search("has made no progress", run.messages())


def test_a_stall_fires_the_webhook_and_shows_in_the_status_until_it_is_over(stoker):
    source = """
        os.mkfifo('fifo'); reach(); open('fifo').read()
        while not Path('done').exists(): sum(range(999))
    """
    with Server() as receiver:
        tracked = [f"trackers.webhook.url={receiver.url}", "runtime.hang_timeout=12s"]
        process, run = hold(stoker, script(stoker, source), *tracked)
        assert run.status()["stalled"] is False
        wait_until(lambda: run.status()["stalled"], "it is stalled")
        assert "stalled:    rank 0" in stoker("status", "run").stdout
        assert "stalled" in stoker("ls", "run").stdout
        wait_until(lambda: stoker.lines("run/logs/stacks.log"), "the stacks are taken")
        (stoker.folder / "fifo").write_text("")
        wait_until(lambda: not run.status()["stalled"], "it moves again")
        assert 'train.py", line' in stoker("stacks", "run").stdout
        stoker.write("done", "")
        finish(stoker, process)
        events = [json.loads(each.body)["stoker"]["event"] for each in receiver.requests]
    assert (events[0], events[-1]) == ("slow", "completed")
    assert "open('fifo')" in (run.path / "logs/stacks.log").read_text()


def test_a_stopped_rank_is_the_culprit(stoker):
    process, run = hold(
        stoker, script(stoker, "reach(); time.sleep(999)"), IMPATIENT, "runtime.ranks=2"
    )
    os.kill(wait_until(lambda: run.pids("rank"), "they are listed")[1], signal.SIGSTOP)
    reason = finish(stoker, process, 1).summary["reason"]
    assert re.match(r"rank 1 \(pid \d+\) has been stopped by SIGSTOP", reason)


def test_a_stopped_helper_is_the_culprit(stoker):
    command = script(stoker, "os.system('kill -STOP $$')")
    reason = execute(stoker, command, IMPATIENT, status=1).summary["reason"]
    assert re.match(r"the helper 'sh' \(pid \d+\) has been stopped by SIGSTOP", reason)


@pytest.mark.parametrize("wait", ["pause();", ""])
def test_a_program_that_is_not_python_is_watched_too(stoker, wait):
    source = f"""#include <unistd.h>
        void stuck(void) {{ for (;;) {{ {wait} }} }}
        int main() {{ stuck(); }}
    """
    program = compile_c(stoker, "train", source)
    run = execute(stoker, ["sh", "-c", f"{program}; true"], IMPATIENT, status=1)
    assert run.summary["reason"].startswith("the helper 'train' (pid")
    assert "stuck at train.c:2" in run.reports()[0]


def test_a_spinning_wait_in_the_gpus_driver_is_a_wait_for_the_device(stoker):
    source = "ctypes.CDLL('libcuda.so.1').cuInit(0)"
    environment = doubles(DOUBLE_GPUS=1, DOUBLE_FAULT="cuInit 1 -2")
    run = execute(stoker, script(stoker, source), IMPATIENT, env=environment, status=1)
    assert "while waiting for its device at train.py:" in run.summary["reason"]


def test_a_pool_that_waits_for_a_killed_worker_names_it(stoker):
    source = """
        import multiprocessing
        def work(_): os.kill(os.getpid(), signal.SIGKILL)
        multiprocessing.Pool(1).map(work, [0])
    """
    run = execute(stoker, script(stoker, source), IMPATIENT, status=1)
    assert re.search(r"before that, .*helper.* \(pid \d+\) was killed", run.summary["reason"])
