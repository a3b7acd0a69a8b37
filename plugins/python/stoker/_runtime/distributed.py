"""This sets torchrun's variables and starts torch.distributed, in every process of a run."""

import atexit
import contextlib
import ctypes
import datetime
import os
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any

from stoker import _abi
from stoker._errors import HostError, lost_contact
from stoker._host import Host, encoded
from stoker._process import process
from stoker._runtime import versions
from stoker._runtime.import_hooks import after_import

# The host's watchdog has the deadlines, and knows which rank is at fault.
_NEVER = datetime.timedelta(days=20)
_LEAVING_SECONDS = 5


def _init_fake_group(host: Host) -> None:
    """The fake group knows its rank and size, and talks to no other process."""
    import torch.distributed as dist

    if dist.is_available() and not dist.is_initialized():
        from stoker._torch_private import fake_store

        dist.init_process_group("fake", store=fake_store(), rank=host.rank, world_size=host.ranks)


def _open_store(host: Host, collective: Any) -> Any:
    """Rank 0 listens only at the address that the run itself uses."""
    import torch.distributed as dist

    from stoker._arrays import describe

    # Before 2.8, the store on libuv can't take over a socket that listens.
    options: dict[str, Any] = {"use_libuv": False} if versions.torch_release() < (2, 8) else {}
    place = ctypes.create_string_buffer(128)
    if host.rank == 0:
        address = collective.address.decode()
        family, *_, where = socket.getaddrinfo(address, 0, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(where, family=family, backlog=socket.SOMAXCONN)
        place.value = f"{address} {listener.getsockname()[1]}".encode()
        options["master_listen_fd"] = listener.detach()
    ticket = ctypes.c_uint64()
    tensor = describe(ctypes.addressof(place), "uint8", [len(place)])
    process.call(collective.broadcast, collective, tensor, 0, ticket)
    process.call(collective.wait, collective, ticket)
    address, port = place.value.decode().split()
    os.environ.update(MASTER_ADDR=address, MASTER_PORT=port)
    return dist.TCPStore(address, int(port), host.ranks, host.rank == 0, _NEVER, **options)


@contextlib.contextmanager
def without_output() -> Iterator[None]:
    """Gloo announces every connection."""
    kept = os.dup(1)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _exit_at_once() -> None:
    atexit._run_exitfuncs()
    os._exit(0)


class Distributed:
    """A process that imports PyTorch gets a fake process group, unless it joins the real group."""

    def __init__(self) -> None:
        self._collective: Any = None  # This is set once the real group exists.
        self._joining: Host | None = None
        self._is_leaving = threading.Event()
        self._counter: threading.Thread | None = None

    def set_up(self, host: Host) -> None:
        if not process.is_first_time("torchrun's variables"):
            return
        os.environ.update(
            RANK=str(host.rank),
            WORLD_SIZE=str(host.ranks),
            LOCAL_RANK=str(host.raw.local_rank),
            LOCAL_WORLD_SIZE=str(host.raw.local_ranks),
        )
        after_import(
            "torch", lambda: self.join(self._joining) if self._joining else _init_fake_group(host)
        )

    @contextlib.contextmanager
    def joining_on_import(self, host: Host) -> Iterator[None]:
        """Joining later would be too late, since modules keep the group that they find."""
        if "torch" in sys.modules:
            self.join(host)
        self._joining = host
        try:
            yield
        finally:
            self._joining = None

    def join(self, host: Host, gpu: int | None = None) -> None:
        """Every rank must call this during the same call from the host."""
        import torch.distributed as dist

        if self._collective is not None or (host.ranks == 1 and not dist.is_available()):
            return
        collective = host.extension(b"stoker.collective/1", _abi.Collective)
        if collective.interface_name:
            os.environ.setdefault("GLOO_SOCKET_IFNAME", collective.interface_name.decode())
        if dist.is_initialized():
            dist.destroy_process_group()
        self._collective = collective
        with without_output():
            dist.init_process_group(
                "gloo" if gpu is None else "cpu:gloo,cuda:nccl",
                store=_open_store(host, collective) if host.ranks > 1 else dist.HashStore(),
                rank=host.rank,
                world_size=host.ranks,
                timeout=_NEVER,
            )
        if host.ranks > 1:
            self._counter = threading.Thread(
                target=self._count, name="stoker-collectives", daemon=True
            )
            self._counter.start()

    def _count(self) -> None:
        """The host blames a hang on the rank with the lowest count. The default group weighs most,
        since a rank that is no member of another group is not behind in it."""
        from stoker._torch_private import collectives_in, collectives_in_all_groups

        world = sys.modules["torch.distributed"].group.WORLD
        while not self._is_leaving.wait(0.2):
            with contextlib.suppress(RuntimeError):  # A group is just being made or destroyed.
                issued = (collectives_in(world) << 32) + collectives_in_all_groups() % (1 << 32)
                self._collective.count_own(ctypes.addressof(self._collective), issued)

    def diagnosed(self, error: BaseException) -> BaseException:
        """A broken connection is another rank's failure, which the host has to find."""
        collective = self._collective
        try:
            if collective and process.ranks > 1 and (cause := lost_contact(error)) is not None:
                # NCCL's own reason comes after the first line.
                process.call(
                    collective.lose_contact, collective, encoded(" ".join(str(cause).split()))
                )
        except HostError as diagnosis:
            return diagnosis
        return error

    def stop_counting(self) -> None:
        """This must be called before the host's collectives are destroyed."""
        self._is_leaving.set()
        if self._counter is not None:
            self._counter.join()

    def leave(self) -> None:
        if self._collective and (dist := sys.modules["torch.distributed"]).is_initialized():
            # NCCL waits here for the machine's other ranks, even for one that has died.
            deadline = threading.Timer(_LEAVING_SECONDS, _exit_at_once)
            deadline.start()
            try:
                dist.destroy_process_group()
            finally:
                deadline.cancel()
