"""This mirrors the plugin ABI for ctypes: a class Name is the struct stoker_name, member for
member. tests/python/test_ctypes_mirror.py compares it with the headers."""

import ctypes
from ctypes import (
    CFUNCTYPE,
    POINTER,
    PYFUNCTYPE,
    c_char,
    c_char_p,
    c_double,
    c_int32,
    c_int64,
    c_size_t,
    c_uint8,
    c_uint16,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

OK, BAD_INPUT, FAILED, RETRY, REFUSED = range(5)
DATASET, MODEL, HOOK, TRACKER, TRANSFORM = range(1, 6)
BOOLEAN, INTEGER, REAL, TEXT, LIST, TABLE = range(1, 7)
DENSE, RAGGED, OPAQUE, PADDED = range(1, 5)
VARYING = -1
INFO, WARNING = 1, 2
SUM = 1
CPU, CUDA = 1, 2
TASK_TRAIN, TASK_EVALUATE, TASK_PREDICT, TASK_EXPORT = range(4)
SCRIPT_HELPER, SCRIPT_RANK, SCRIPT_LOADER = range(3)
SCRIPT_RUNNING, SCRIPT_READING, SCRIPT_WAITING_FOR_DATA, SCRIPT_IDLE = range(4)
WATCH_NOTHING, WATCH_STACKS, WATCH_VARIABLES = range(3)
UNKNOWN_COUNT = NO_SAMPLE = 2**64 - 1


def fallible(*arguments: Any) -> Any:
    """Returns the type of a function that takes its object, these arguments and a stoker_error."""
    return CFUNCTYPE(c_int32, c_void_p, *arguments, c_void_p)


def quick(result: Any, *arguments: Any) -> Any:
    """Returns the type of a function that is too short to give up the GIL for."""
    return PYFUNCTYPE(result, c_void_p, *arguments)


def members(**types: Any) -> list[tuple[str, Any]]:
    return [("size", c_size_t), *types.items()]


def pointers_to(struct: Any) -> Any:
    return POINTER(POINTER(struct))


class Struct(ctypes.Structure):
    def __init__(self, **values: Any) -> None:
        super().__init__(size=ctypes.sizeof(self))
        types = {member[0]: member[1] for member in self._fields_}
        for name, value in values.items():
            setattr(self, name, types[name](value) if callable(value) else value)


class DLDevice(ctypes.Structure):
    _fields_ = (("device_type", c_int32), ("device_id", c_int32))


class DLDataType(ctypes.Structure):
    _fields_ = (("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16))


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", DLDevice),
        ("ndim", c_int32),
        ("dtype", DLDataType),
        ("shape", POINTER(c_int64)),
        ("strides", c_void_p),
        ("byte_offset", c_uint64),
    )


class Error(Struct):
    _fields_ = members(set=quick(None, c_char_p, c_char_p))


class Value(Struct):
    _fields_ = members(
        key=c_char_p,
        type=c_int32,
        integer=c_int64,
        real=c_double,
        text=c_char_p,
        item_count=c_size_t,
        items=POINTER(c_void_p),
    )


class Field(Struct):
    _fields_ = members(
        name=c_char_p,
        layout=c_int32,
        dtype=DLDataType,
        ndim=c_int32,
        shape=POINTER(c_int64),
        classes=c_int64,
        source=c_char_p,
        name_count=c_size_t,
        names=POINTER(c_char_p),
        rate=c_double,
        usual_shape=POINTER(c_int64),
    )


class Set(Struct):
    _fields_ = members(
        name=c_char_p,
        samples=c_uint64,
        batch_size=c_uint64,
        field_count=c_size_t,
        fields=pointers_to(Field),
    )


class Run(Struct):
    _fields_ = members(
        total_steps=c_uint64,
        steps_per_epoch=c_uint64,
        set_count=c_size_t,
        sets=pointers_to(Set),
        device=DLDevice,
        micro_batches=c_uint32,
        skips_non_finite=c_int32,
        total_epochs=c_uint64,
    )


class Clock(Struct):
    _fields_ = members(step=c_uint64, epoch=c_uint64)


class Buffer(Struct):
    _fields_ = members(resize=fallible(c_size_t, POINTER(c_void_p)))


BuildFn = fallible(c_void_p)


class Host(Struct):
    _fields_ = members(
        table=c_char_p,
        rank=c_uint32,
        ranks=c_uint32,
        threads=c_uint32,
        random_key=c_uint64,
        extension=quick(c_void_p, c_char_p),
        log=CFUNCTYPE(None, c_void_p, c_int32, c_char_p),
        progress=quick(None),
        cache=fallible(c_char_p, BuildFn, c_void_p, POINTER(c_void_p), POINTER(c_size_t)),
        finish_early=quick(None, c_char_p),
        spawn=c_void_p,
        log_scalar=quick(None, c_char_p, c_double),
        log_text=fallible(c_char_p, c_char_p),
        log_image=fallible(c_char_p, c_void_p, c_uint32, c_uint32, c_uint32),
        log_file=fallible(c_char_p, c_char_p),
        seed=c_uint64,
        local_rank=c_uint32,
        local_ranks=c_uint32,
        device=DLDevice,
        deterministic=c_int32,
        prepared=quick(c_char_p, c_char_p),
        look_at=quick(c_int32, c_uint64),
    )


class Context(Struct):
    _fields_ = members(
        host=c_void_p,
        options=c_void_p,
        run=POINTER(Run),
        may_pack=c_int32,
        wants_samples=c_int32,
        training=c_void_p,
        weights=c_void_p,
        task=c_int32,
        will_load=c_int64,
    )


class Lifecycle(Struct):
    _fields_ = members(
        process_start=c_void_p,
        on_signal=fallible(c_int32),
        on_stop_request=fallible(c_int32),
        shutdown=fallible(),
    )


class Plugin(Struct):
    _fields_ = members(
        abi_version=c_uint32,
        name=c_char_p,
        version=c_char_p,
        help=c_char_p,
        option_count=c_size_t,
        options=c_void_p,
        create=fallible(POINTER(c_void_p)),
        destroy=CFUNCTYPE(None, c_void_p),
        api=c_void_p,
        extension=CFUNCTYPE(c_void_p, c_char_p),
        lifecycle=POINTER(Lifecycle),
    )


class Preparer(Struct):
    _fields_ = members(lock_name=fallible(POINTER(c_char_p)), prepare=fallible(POINTER(c_char_p)))


class Interpreter(Struct):
    _fields_ = members(
        find=CFUNCTYPE(c_int32, c_char_p, c_int32, POINTER(c_void_p), c_void_p),
        run_handlers=CFUNCTYPE(None),
        stacks_signal=c_int32,
        stacks_thread=c_int32,
        stacks_fd=c_int32,
        versions=CFUNCTYPE(c_void_p),
        collect_garbage=CFUNCTYPE(None),
        keep_sources=CFUNCTYPE(None),
        note_completion=CFUNCTYPE(None),
    )


HostMain = CFUNCTYPE(c_int32, c_char_p, c_uint32, c_int32, POINTER(Interpreter))


class ScriptStatus(Struct):
    _fields_ = members(
        role=c_int32,
        rank=c_int32,
        worker=c_int32,
        activity=c_int32,
        is_replaceable=c_int32,
        is_command=c_int32,
        sample=c_uint64,
        step=c_uint64,
        progress=c_uint64,
        timed_steps=c_uint64,
        timed_seconds=c_double,
        data_seconds=c_double,
        own_handlers=c_uint32,
        inherits_handlers=c_int32,
        is_saving=c_int32,
        observer_thread=c_int32,
        motion=c_uint64,
        collectives=c_uint64,
        foreground_threads=c_int32 * 32,
        place=c_char * 400,
        place_time=c_double,
        collective=c_char * 40,
        save_request=c_uint64,
        save_step=c_uint64,
        previous_save_step=c_uint64,
        snapshot_request=c_uint64,
        snapshot_step=c_uint64,
        is_held=c_int32,
        stops_after_save=c_int32,
        watch=c_int32,
        stop_signal=c_int32,
        has_got_stop=c_int32,
        holds_exit=c_int32,
        is_launcher=c_int32,
        messages_fd=c_int32,
        stacks_fd=c_int32,
    )


JoinScript = PYFUNCTYPE(POINTER(ScriptStatus), c_int32)


class ScriptStore(Struct):
    _fields_ = members(
        open_newest=fallible(c_uint64, c_uint64),
        open_step=fallible(c_uint64),
        close_reader=quick(None),
        begin=fallible(c_uint64, c_char_p, c_uint64, c_char_p),
        stage=fallible(),
        seal=fallible(),
        reader=c_void_p,
        writer=c_void_p,
        text=c_char_p,
        shortage=c_char_p,
    )


OpenScriptStore = PYFUNCTYPE(
    POINTER(ScriptStore), c_char_p, c_uint32, c_char_p, c_void_p, c_int32, c_uint64
)


class DatasetInfo(Struct):
    _fields_ = members(
        samples=c_uint64,
        field_count=c_size_t,
        fields=pointers_to(Field),
        shards_itself=c_int32,
        reads_samples=c_int32,
        has_files=c_int32,
        packed_labels=POINTER(Field),
        overlap=c_uint64,
    )


class Sample(Struct):
    _fields_ = members(
        index=c_uint64,
        pass_=c_uint64,
        random_key=c_uint64,
        dense=POINTER(c_void_p),
        allocate=fallible(c_size_t, POINTER(c_int64), POINTER(c_void_p)),
        needed=c_void_p,
    )


class Listing(Struct):
    _fields_ = members(count=c_uint64, indices=c_void_p, batch_count=c_uint64, batch_ends=c_void_p)


class DatasetApi(Struct):
    _fields_ = members(
        describe=fallible(POINTER(c_void_p)),
        read=fallible(c_void_p),
        fingerprint=fallible(POINTER(c_char_p)),
        list=fallible(c_uint64, c_uint64, POINTER(c_void_p)),
        labels=fallible(c_void_p),
        length=c_void_p,
        name=c_void_p,
    )


class Edit(Struct):
    _fields_ = members(
        input=c_void_p,
        shape=POINTER(c_int64),
        pass_=c_uint64,
        random_key=c_uint64,
        allocate=fallible(POINTER(c_int64), POINTER(c_void_p)),
    )


class TransformApi(Struct):
    _fields_ = members(
        describe=fallible(c_void_p, POINTER(c_void_p)),
        apply=fallible(c_void_p),
        needs=c_void_p,
        is_random=CFUNCTYPE(c_int32, c_void_p),
    )


class Order(Struct):
    _fields_ = members(
        pass_=c_uint64,
        rows=c_uint64,
        indices=POINTER(c_uint64),
        random_keys=POINTER(c_uint64),
        batch_key=c_uint64,
        pass_key=c_uint64,
        micro_batches=c_uint32,
        begin_sample=quick(c_int32, c_uint64),
        dense=POINTER(c_void_p),
        pack=fallible(c_char_p, c_size_t, c_size_t, POINTER(c_void_p)),
        shard=c_uint32,
        shards=c_uint32,
        state=c_void_p,
        state_bytes=c_size_t,
        keep_state=quick(None, c_char_p, c_size_t),
        clock=POINTER(Clock),
        run=POINTER(Run),
    )


class Batcher(Struct):
    _fields_ = members(make=fallible(c_void_p))


class Outliner(Struct):
    _fields_ = members(
        begin=fallible(),
        finish=fallible(
            POINTER(c_uint64), c_size_t, c_uint32, POINTER(c_char_p), POINTER(c_size_t)
        ),
    )


class LongListing(Struct):
    _fields_ = members(
        has_more=fallible(POINTER(c_int32), POINTER(c_uint64)), next=fallible(POINTER(c_void_p))
    )


class Column(Struct):
    _fields_ = members(
        name=c_char_p,
        layout=c_int32,
        sample_ndim=c_int32,
        values=POINTER(DLTensor),
        offsets=POINTER(c_int64),
        shapes=POINTER(c_int64),
        host_values=c_void_p,
    )


class Packed(Struct):
    _fields_ = members(
        data=c_void_p, host_data=c_void_p, bytes=c_size_t, layout=c_void_p, layout_bytes=c_size_t
    )


class Lender(Struct):
    _fields_ = members(keep=fallible(POINTER(c_void_p)), release=CFUNCTYPE(None, c_void_p))


class Batch(Struct):
    _fields_ = members(
        set=POINTER(Set),
        clock=POINTER(Clock),
        rows=c_uint64,
        global_rows=c_uint64,
        indices=POINTER(c_uint64),
        positions=POINTER(c_uint64),
        column_count=c_size_t,
        columns=pointers_to(Column),
        random_key=c_uint64,
        stream=c_void_p,
        packed=c_void_p,
        lender=c_void_p,
        fewest_rows=c_uint64,
        most_rows=c_uint64,
        fullest_rank=c_uint32,
        number=c_uint64,
        outline=c_void_p,
        outline_bytes=c_size_t,
    )


class Report(Struct):
    _fields_ = members(
        add=quick(None, c_char_p, c_double, c_double),
        not_finite=quick(None),
        add_from_device=quick(None, c_char_p, c_void_p),
        not_finite_if=quick(None, c_void_p),
    )


class StateWriter(Struct):
    _fields_ = members(
        put=fallible(c_char_p, c_char_p, POINTER(DLTensor)),
        allow_non_finite=quick(None, c_char_p),
        allocate=fallible(c_char_p, c_char_p, POINTER(DLTensor), POINTER(c_void_p)),
        set_per_rank=quick(None, c_char_p),
        allocate_shard=fallible(
            c_char_p,
            c_char_p,
            POINTER(DLTensor),
            POINTER(c_int64),
            POINTER(c_int64),
            POINTER(c_void_p),
        ),
    )


class StateReader(Struct):
    _fields_ = members(
        get=quick(c_void_p, c_char_p, c_char_p),
        name_at=quick(c_char_p, c_char_p, c_size_t),
        describe=quick(c_void_p, c_char_p, c_char_p),
        read=fallible(c_char_p, c_char_p, POINTER(c_int64), POINTER(DLTensor)),
    )


class Outputs(Struct):
    _fields_ = members(
        put=fallible(c_char_p, POINTER(DLTensor)),
        put_texts=fallible(c_char_p, c_size_t, POINTER(c_char_p)),
    )


class ModelApi(Struct):
    _fields_ = members(
        check=fallible(c_void_p),
        train=fallible(c_void_p, c_void_p),
        evaluate=fallible(c_void_p, c_void_p),
        save=fallible(c_void_p),
        load=fallible(c_void_p),
        numerics=fallible(POINTER(c_char_p)),
        check_device=CFUNCTYPE(c_int32, c_int32, c_void_p),
        spans_ranks=c_int32,
        takes_packed=c_int32,
        end_evaluation=fallible(c_void_p, c_void_p, c_void_p),
        repeats_evaluations=CFUNCTYPE(c_int32, c_void_p),
        after_evaluation=fallible(c_void_p),
        after_epoch=fallible(c_void_p),
        predict=fallible(c_void_p, c_void_p),
        takes_weights=c_int32,
        export_weights=fallible(c_char_p, c_void_p),
        checkpoint_bytes=fallible(POINTER(c_uint64)),
        takes_micro_batches=c_int32,
    )


class Collective(Struct):
    _fields_ = members(
        all_reduce=fallible(POINTER(DLTensor), c_int32, POINTER(c_uint64)),
        broadcast=fallible(POINTER(DLTensor), c_uint32, POINTER(c_uint64)),
        all_gather=fallible(POINTER(DLTensor), POINTER(DLTensor), POINTER(c_uint64)),
        barrier=c_void_p,
        wait=fallible(c_uint64),
        address=c_char_p,
        interface_name=c_char_p,
        count_own=quick(None, c_uint64),
        lose_contact=fallible(c_char_p),
    )


class Device(Struct):
    _fields_ = members(
        stream=c_void_p,
        allocate=c_void_p,
        upload=c_void_p,
        download=fallible(c_void_p, c_void_p, c_size_t),
        normalise=c_void_p,
        enqueue=c_void_p,
    )


class Metric(Struct):
    _fields_ = members(name=c_char_p, value=c_double)


class Evaluation(Struct):
    _fields_ = members(
        set=POINTER(Set), clock=POINTER(Clock), metric_count=c_size_t, metrics=pointers_to(Metric)
    )


class HookApi(Struct):
    _fields_ = members(
        check=fallible(),
        after_batch=fallible(c_void_p),
        after_evaluation=fallible(c_void_p),
        after_epoch=fallible(c_void_p),
        save=fallible(c_void_p),
        load=fallible(c_void_p),
    )


class Event(Struct):
    _fields_ = members(
        kind=c_int32,
        flags=c_uint32,
        seq=c_uint64,
        time=c_double,
        step=c_uint64,
        name=c_char_p,
        value=c_double,
        text=c_char_p,
        path=c_char_p,
        width=c_uint32,
        height=c_uint32,
        settings=c_void_p,
    )


class TrackedRun(Struct):
    _fields_ = members(
        id=c_char_p,
        name=c_char_p,
        folder=c_char_p,
        host=c_char_p,
        git_commit=c_char_p,
        started=c_double,
        recall=quick(c_char_p, c_char_p),
        remember=quick(None, c_char_p, c_char_p),
        show_url=quick(None, c_char_p),
        request_stop=quick(None, c_char_p),
        group=c_char_p,
    )


class TrackerApi(Struct):
    _fields_ = members(
        destination=fallible(POINTER(c_char_p)),
        check=fallible(POINTER(c_char_p)),
        open=fallible(c_void_p),
        deliver=fallible(pointers_to(Event), c_size_t),
        poll=fallible(),
        upload=fallible(c_void_p),
        buffers_until_end=c_int32,
    )
