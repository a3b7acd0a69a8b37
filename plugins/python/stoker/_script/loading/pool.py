"""Starting a loader takes as long as importing PyTorch. So a rank starts its loaders early, and
keeps them from pass to pass, whichever DataLoader they have served."""

import collections
import contextlib
import dataclasses
import gc
import os
import socket
from typing import Any

import cloudpickle

from stoker._memfd import memfd_create
from stoker._process import process
from stoker._script.loading.job import Job
from stoker._script.loading.memory import File, shared_number
from stoker._script.loading.reading import Order, describe
from stoker._script.loading.slots import ANSWER, Answer, Kind, RankSlot
from stoker._script.loading.starting import Starter

_MOST_LOSSES = 3
# A script that keeps more of one loader's batches than this gets copies.
_MOST_VIEWED = 3


@dataclasses.dataclass
class _Request:
    order: Order | None  # A stream's loader needs none.
    slot: RankSlot
    is_wanted: bool = True


class Loader:
    """This is a rank's side of a loader. It replaces a process that dies, and its user never knows.
    The supervisor reports that death, and ends a loader that hangs."""

    def __init__(self) -> None:
        self._requests: collections.deque[_Request] = collections.deque()
        self._job: Job
        self._pass = 0, 0, 0, False
        # This is the latest bookmark that has come with a stream's batch.
        self.bookmark: bytes | None = None
        self._taken = self._checksum = self._losses = 0
        self._start()

    def _start(self) -> None:
        self._channel, theirs = socket.socketpair()
        self._channel.setblocking(True)
        theirs.setblocking(True)
        row = File(memfd_create("stoker-row"))
        self._row, fds = shared_number(row), [theirs.fileno(), row.fd]
        self._row[0] = -1
        with theirs:
            self._process = process.singleton(Starter).start(fds)
        self._slots: list[RankSlot] = []
        self._is_in_step = True

    def _send(self, *message: object) -> None:
        """A death shows when the answer is awaited."""
        with contextlib.suppress(ConnectionError):
            self._channel.sendall(cloudpickle.dumps(message), socket.MSG_NOSIGNAL)

    def begin(
        self, job: Job | None, place: tuple[int, int, int, bool], bookmark: bytes | None
    ) -> None:
        """Without a job, the loader keeps its dataset. `place` has its number, the number of
        loaders, the seed, and whether a stream gets bookmarks."""
        self._job, self._pass, self.bookmark = job or self._job, place, bookmark
        self._taken = self._losses = 0
        for each in self._requests:
            each.is_wanted = False
        if self._is_in_step:
            self._send("begin", job and job.address, *self._pass, bookmark)
        else:
            self._replace()

    def order(self, order: Order | None) -> None:
        slot = next((x for x in self._slots if not x.is_ordered and not x.is_viewed()), None)
        if slot is None:
            self._slots.append(slot := RankSlot(len(self._slots)))
        # An exception from a signal's handler may leave a message half sent.
        slot.is_ordered, self._is_in_step = True, False
        self._requests.append(_Request(order, slot))
        self._send("make", slot.number, order)
        self._is_in_step = True

    def take(self, timeout: float) -> tuple[int, Any]:
        """Returns the kind of the oldest order's answer, and its content."""
        while True:
            self._is_in_step = False
            if (answer := self._receive(timeout)) is None:
                self._note_loss()
                continue
            request = self._requests.popleft()
            request.slot.is_ordered, self._is_in_step = False, True
            if request.is_wanted:
                break
        self._checksum = self._checksum if self._taken else answer.checksum
        self._taken, self._losses = self._taken + 1, 0
        if answer.kind == Kind.END:
            return answer.kind, None
        copies = sum(map(RankSlot.is_viewed, self._slots)) >= _MOST_VIEWED
        return answer.kind, request.slot.read(answer, copies, self._job.classes)

    def _receive(self, timeout: float) -> Answer | None:
        """Returns None if the loader has died."""
        if timeout != (self._channel.gettimeout() or 0):
            self._channel.settimeout(float(timeout) or None)
        try:
            if data := self._channel.recv(ANSWER.size):
                answer = Answer(*ANSWER.unpack(data))
                self._requests[0].slot.follow(self._process.pid, answer)
                return answer
        except TimeoutError:
            raise RuntimeError(f"DataLoader timed out after {timeout} seconds") from None
        except (ConnectionError, FileNotFoundError, PermissionError, ProcessLookupError):
            pass
        return None

    def _note_loss(self) -> None:
        request = self._requests[0]
        self._losses += request.is_wanted
        if self._losses >= _MOST_LOSSES:
            raise RuntimeError(
                f"{_MOST_LOSSES} loaders in a row have died or hung on "
                f"{describe(request.order, self._row[0])}; the run's incident reports say how"
            )
        self._replace()

    def _replace(self) -> None:
        self._process.kill()
        self._process.wait()
        self._channel.close()
        self._start()
        orders = [each.order for each in self._requests if each.is_wanted]
        self._requests.clear()
        self._send("begin", self._job.address, *self._pass, self.bookmark)
        if orders and orders[0] is None and self._taken:
            self._return_to_place()
        for order in orders:
            self.order(order)

    def _return_to_place(self) -> None:
        self.order(None)
        answer = self._receive(0)
        self._requests.popleft().slot.is_ordered = False
        # The first batch has no checksum if a bookmark has led past it.
        if answer is not None and 0 != answer.checksum != self._checksum != 0:
            raise RuntimeError(
                "a stream's loader has died, and the new one can't take its place, since the "
                "stream begins differently; make it depend only on get_worker_info().seed"
            )
        self._send("skip", self._taken - 1)


class Pool:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._idle: list[Loader] = []
        self._has_lent = False
        self._count = 0

    def fill(self, count: int) -> None:
        # A forked child has its parent's list, but not its loaders.
        if self._pid != os.getpid():
            self._pid, self._idle = os.getpid(), []
        # A pass that was left early may be garbage by now, and still hold its loaders.
        if self._has_lent and len(self._idle) < count:
            gc.collect()
        if (missing := count - len(self._idle)) > 0:
            self._idle.extend([Loader() for _ in range(missing)])
            self._count += missing
            process.singleton(Starter).note_count(self._count)

    def lend(self, count: int) -> list[Loader]:
        self.fill(count)
        self._has_lent = True
        return [self._idle.pop(0) for _ in range(count)]

    def take_back(self, loaders: list[Loader], pid: int) -> None:
        if pid == os.getpid():
            self._idle[:0] = loaders


def pool() -> Pool:
    return process.singleton(Pool)
