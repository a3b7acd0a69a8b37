"""torchrun's variables and torch.distributed, for every process of a run."""

import atexit
import contextlib
import ctypes
import datetime
import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

from stoker import _abi, _host, _versions
from stoker._errors import HostError, lost_contact
from stoker._host import Host, encoded
from stoker._imports import after_import

# The host's watchdog has the deadlines, and knows whom to blame.
_NEVER = datetime.timedelta(days=20)
_LEAVING_SECONDS = 5

_is_introduced = False
_joined: Any = None  # the host's collectives, once the real group is there
_joining: Host | None = None
_leaving = threading.Event()
_counter: threading.Thread | None = None


def introduce(host: Host) -> None:
    global _is_introduced
    if _is_introduced:
        return
    _is_introduced = True
    os.environ.update(
        RANK=str(host.rank),
        WORLD_SIZE=str(host.ranks),
        LOCAL_RANK=str(host.raw.local_rank),
        LOCAL_WORLD_SIZE=str(host.raw.local_ranks),
    )
    after_import("torch", lambda: join(_joining) if _joining else _pretend(host.rank, host.ranks))


@contextlib.contextmanager
def joining_on_import(host: Host) -> Iterator[None]:
    """No later, since modules keep the group that there is when they are imported."""
    global _joining
    if "torch" in sys.modules:
        join(host)
    _joining = host
    try:
        yield
    finally:
        _joining = None


def _pretend(rank: int, ranks: int) -> None:
    """A group that knows its rank and size, and talks to no one."""
    import torch.distributed as dist

    if dist.is_available() and not dist.is_initialized():
        from stoker._torch_private import fake_store

        dist.init_process_group("fake", store=fake_store(), rank=rank, world_size=ranks)


def _meet(host: Host, collective: Any) -> Any:
    """Rank 0 listens only at the address that the run itself uses."""
    import torch.distributed as dist

    from stoker._arrays import describe

    # Before 2.8, the store on libuv can't take over a socket that listens.
    options: dict[str, Any] = {"use_libuv": False} if _versions.torch_release() < (2, 8) else {}
    place = ctypes.create_string_buffer(128)
    if host.rank == 0:
        address = collective.address.decode()
        family, *_, where = socket.getaddrinfo(address, 0, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(where, family=family, backlog=socket.SOMAXCONN)
        place.value = f"{address} {listener.getsockname()[1]}".encode()
        options["master_listen_fd"] = listener.detach()
    ticket = ctypes.c_uint64()
    tensor = describe(ctypes.addressof(place), "uint8", [len(place)])
    _host.call(collective.broadcast, collective, tensor, 0, ticket)
    _host.call(collective.wait, collective, ticket)
    address, port = place.value.decode().split()
    os.environ.update(MASTER_ADDR=address, MASTER_PORT=port)
    return dist.TCPStore(address, int(port), host.ranks, host.rank == 0, _NEVER, **options)


@contextlib.contextmanager
def _without_output() -> Iterator[None]:
    """Gloo announces every connection."""
    kept = os.dup(1)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    try:
        yield
    finally:
        os.dup2(kept, 1)
        os.close(kept)


def _count_collectives(counters: list[Callable[[], int]]) -> None:
    while not _leaving.wait(0.2):
        issued = sum(counter() for counter in counters)
        _joined.count_own(ctypes.addressof(_joined), issued)


def join(host: Host, gpu: int | None = None) -> None:
    """In every rank, during the same call from the host."""
    global _joined, _counter
    import torch.distributed as dist

    from stoker._torch_private import collective_counter

    if _joined is not None or (host.ranks == 1 and not dist.is_available()):
        return
    collective = host.extension(b"stoker.collective/1", _abi.Collective)
    if collective.interface_name:
        os.environ.setdefault("GLOO_SOCKET_IFNAME", collective.interface_name.decode())
    if dist.is_initialized():
        dist.destroy_process_group()
    _joined = collective
    with _without_output():
        dist.init_process_group(
            "gloo" if gpu is None else "cpu:gloo,cuda:nccl",
            store=_meet(host, collective) if host.ranks > 1 else dist.HashStore(),
            rank=host.rank,
            world_size=host.ranks,
            timeout=_NEVER,
        )
    if host.ranks > 1:
        devices = ["cpu"] if gpu is None else ["cpu", "cuda"]
        counters = [collective_counter(dist.group.WORLD, each) for each in devices]
        _counter = threading.Thread(
            target=_count_collectives, args=[counters], name="stoker-collectives", daemon=True
        )
        _counter.start()


def blamed(error: BaseException) -> BaseException:
    """A broken connection is another rank's failure, which the host has to find."""
    has_peers = _joined is not None and _host.current is not None and _host.current.ranks > 1
    try:
        if has_peers and (cause := lost_contact(error)) is not None:
            # NCCL's own reason comes after the first line.
            _host.call(_joined.lose_contact, _joined, encoded(" ".join(str(cause).split())))
    except HostError as verdict:
        return verdict
    return error


def stop_counting() -> None:
    """Before the host's collectives are destroyed."""
    _leaving.set()
    if _counter is not None:
        _counter.join()


def _exit_at_once() -> None:
    atexit._run_exitfuncs()
    os._exit(0)


def leave() -> None:
    if _joined is not None:
        import torch.distributed as dist

        if dist.is_initialized():
            # NCCL waits here for the machine's other ranks, even for one that has died.
            deadline = threading.Timer(_LEAVING_SECONDS, _exit_at_once)
            deadline.start()
            try:
                dist.destroy_process_group()
            finally:
                deadline.cancel()
