"""A stop signal reaches the script's own handler once, whatever its libraries have done."""

import os
import signal

import pytest

from harness import send, wait_until
from scripting import PYTHON, compile_c, execute, finish, hold, install, script

SAVES = """
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: (note("own"), stopping.set()))
    {}
    reach()
    while not stopping.is_set(): time.sleep(0.01)
    time.sleep(0.2)  # a second signal, or a library's handler, would come during the save
    note("saved")
"""


def stop(stoker, command, *overrides, number=signal.SIGTERM, status=None):
    process, _ = hold(stoker, command, *overrides)
    process.send_signal(number)
    return finish(stoker, process, status or 128 + number)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP])
@pytest.mark.parametrize("whom", ["top", "group", "every process"])
def test_the_scripts_handler_saves_once_however_the_signal_comes(stoker, number, whom):
    command = script(stoker, SAVES.format(""))
    process, _ = hold(stoker, ["bash", "-c", '"$@"; echo next stage >>notes', "-", *command])
    pids = {"top": [process.pid], "group": [-process.pid], "every process": stoker.survivors()}
    send(pids[whom], number)
    run = finish(stoker, process, 128 + number)
    assert stoker.lines("notes") == ["own", "saved"]
    assert (run.summary["state"], run.reports()) == ("stopped", [])


def test_a_script_without_a_handler_stops_at_once(stoker):
    run = stop(stoker, script(stoker, "gate()"))
    assert (run.summary["script"]["exit_status"], run.reports()) == (143, [])


def test_ctrl_c_is_a_keyboard_interrupt(stoker):
    command = script(stoker, "try: gate()\nexcept KeyboardInterrupt: note('saved')")
    stop(stoker, ["sh", "-c", '"$@"; true', "-", *command], number=signal.SIGINT)
    assert stoker.lines("notes") == ["saved"]


LIBRARIES = {
    "exits": "signal.signal(15, lambda *_: (note('library'), os._exit(1)))",
    "chains": "old = signal.signal(15, lambda *args: (note('library'), old(*args)))",
    "raises again": """
        def handle(*_):
            note("library"); signal.signal(15, signal.SIG_DFL); os.kill(os.getpid(), 15)
        signal.signal(15, handle)
    """,
    "ignores": "signal.signal(15, signal.SIG_IGN)",
    "blocks": "signal.pthread_sigmask(signal.SIG_BLOCK, [15])",
}


@pytest.mark.parametrize("habit", LIBRARIES)
def test_a_librarys_handler_is_named_and_runs_after_the_scripts_save(stoker, habit):
    install(stoker, "intruder", LIBRARIES[habit])
    run = stop(stoker, script(stoker, SAVES.format("import intruder")))
    assert stoker.lines("notes") == ["own", "saved"] + ["library"] * ("note" in LIBRARIES[habit])
    if habit != "blocks":
        verb = "now ignores" if habit == "ignores" else "installed a handler for"
        assert f"intruder {verb} SIGTERM" in run.messages()


def test_a_native_librarys_handler_is_named_and_runs_after_the_scripts_save(stoker):
    source = """
        #include <signal.h>
        #include <stdlib.h>
        static void handle(int number) { exit(system("echo library >>notes")); }
        __attribute__((constructor)) static void take(void) { signal(SIGTERM, handle); }
    """
    library = compile_c(stoker, "intruder.so", source, "-shared", "-fPIC")
    run = stop(stoker, script(stoker, SAVES.format(f"ctypes.CDLL('{library}')")))
    assert stoker.lines("notes") == ["own", "saved", "library"]
    assert "intruder.so installed a handler for SIGTERM" in run.messages()


def test_a_library_that_runs_the_loop_saves_at_once(stoker):
    source = """
        def fit():
            stopping = threading.Event()
            signal.signal(15, lambda *_: stopping.set())
            reach()
            while not stopping.is_set(): time.sleep(0.01)
            note("saved")
    """
    install(stoker, "trainer", source)
    stop(
        stoker,
        script(stoker, "import trainer\nsignal.signal(15, lambda *_: note('own'))\ntrainer.fit()"),
    )
    assert stoker.lines("notes") == ["own", "saved"]


@pytest.mark.parametrize(("action", "reports"), [("signal.SIG_IGN", 0), ("lambda *_: None", 1)])
def test_a_library_cannot_keep_the_run_from_stopping(stoker, action, reports):
    install(stoker, "intruder", f"signal.signal(15, {action})")
    grace = ["runtime.stop_grace=1s"] * reports
    run = stop(stoker, script(stoker, "import intruder; gate()"), *grace)
    assert (run.summary["state"], len(run.reports())) == ("stopped", reports)


def test_a_save_that_never_ends_fails_the_run_with_its_stack(stoker):
    source = "def save(*_): threading.Event().wait()\nsignal.signal(15, save)\ngate()"
    run = stop(stoker, script(stoker, source), "runtime.stop_grace=1s", status=1)
    assert "did not exit within runtime.stop_grace = 1s" in run.summary["reason"]
    assert "in save" in run.reports()[0]


def test_a_pools_forked_workers_do_not_run_the_scripts_handler(stoker):
    pool = (
        "import multiprocessing; pool = multiprocessing.Pool(1, signal.signal, (2, signal.SIG_IGN))"
        "; pool.apply_async(gate)"
    )
    source = SAVES.format(pool).replace("reach()", "") + "    os._exit(0)"
    assert "ignores" not in stop(stoker, script(stoker, source)).messages()
    assert stoker.lines("notes") == ["own", "saved"]


def test_a_python_driver_does_not_go_on_to_its_next_stage(stoker):
    command = script(stoker, SAVES.format("signal.signal(signalnum=2, handler=lambda *_: 0)"))
    driver = script(stoker, "subprocess.run(sys.argv[1:]); note('next stage')", "driver.py")
    stop(stoker, ["bash", "-c", '"$@"; echo last stage >>notes', "-", *driver, *command])
    assert stoker.lines("notes") == ["own", "saved"]


def test_a_handler_that_exits_with_an_error_is_pointed_out(stoker):
    run = stop(stoker, script(stoker, "signal.signal(15, lambda *_: sys.exit(3)); gate()"))
    assert "check that the script has saved, since rank 0" in run.messages()


def test_a_script_may_end_its_own_helper_through_a_command(stoker):
    server = script(stoker, "signal.signal(15, lambda *_: sys.exit(5)); gate()", "server.py")
    source = """
        server = subprocess.Popen(sys.argv[1:], start_new_session=True)
        while not Path("gate.reached").exists(): time.sleep(0.01)
        os.system(f"kill {server.pid}"); note(server.wait())
    """
    assert execute(stoker, script(stoker, source) + server).summary["state"] == "completed"
    assert stoker.lines("notes") == ["5"]


def test_a_scripts_own_use_of_signals_is_left_alone(stoker):
    source = """
        signal.signal(signal.SIGUSR1, lambda *_: note("usr1"))
        sleeps = [sys.executable, "-c", "import time; print(); time.sleep(999)"]
        child = subprocess.Popen(sleeps, stdout=subprocess.PIPE)
        child.stdout.readline(); child.terminate(); note(child.wait())
        gate()
    """
    process, run = hold(stoker, script(stoker, source))
    (rank,) = wait_until(lambda: run.pids("rank"), "it is listed")
    for notes in (["-15", "usr1"], ["-15", "usr1", "usr1"]):
        os.kill(rank, signal.SIGUSR1)
        wait_until(lambda notes=notes: stoker.lines("notes") == notes, "the handler has run")
    stoker.open("gate")
    assert finish(stoker, process).reports() == []


def test_usr1_can_ask_a_script_to_save(stoker):
    command = script(stoker, "signal.signal(10, lambda *_: Path('gate.open').touch()); gate()")
    process, _ = hold(stoker, command, "runtime.on_usr1=save")
    process.send_signal(signal.SIGUSR1)
    assert finish(stoker, process).summary["state"] == "completed"


def test_a_shell_scripts_trap_gets_the_signal(stoker):
    trap = "trap 'echo saved >>notes; exit' TERM; sleep 999 & touch gate.reached; wait"
    assert stop(stoker, ["bash", "-c", trap]).reports() == []
    assert stoker.lines("notes") == ["saved"]


def test_a_library_that_patches_fork_is_named(stoker):
    install(stoker, "wrapper", "fork = os.fork\nos.fork = lambda: fork()")
    install(stoker, "watcher", "os.register_at_fork(before=int)")
    source = "import watcher, wrapper\nif os.fork() == 0: os._exit(0)\nos.wait(); gate()"
    run = stop(stoker, script(stoker, source))
    assert "run their own code at every fork: watcher, wrapper" in run.messages()


def test_fork_can_be_denied(stoker):
    ended = stoker("exec", "runtime.fork=deny", PYTHON, "-c", "import os; os.fork()", status=1)
    assert "called fork, which was denied" in ended.stderr
