"""`python census_scenes.py SCENE` has censuses taken in circumstances that could do harm.

PyTorch is installed for one version of Python only, so tensors are stood in for here: a float whose
eight bytes point to what the tracer reads of a TensorImpl. The interpreter is the real one.
"""

import collections
import ctypes
import functools
import gc
import itertools
import os
import resource
import signal
import struct
import sys
import threading
import time
import traceback
import weakref

MIB, CUDA = 1 << 20, 1
process = ctypes.CDLL(None)
process.calloc.restype = ctypes.c_void_p
addresses = itertools.count(1 << 40, MIB)


class Tensor(float):
    pass


ctypes.c_void_p.in_dll(ctypes.CDLL("./libtorch_python.so"), "THPVariableClass").value = id(Tensor)


def counted(*members):
    address = process.calloc(64, 8)
    (ctypes.c_uint64 * len(members)).from_address(address + 16)[:] = members
    return address


def tensor(kind=Tensor):
    address = next(addresses)
    words = map(ctypes.c_long, (address, MIB, address - (1 << 40) + MIB, 0, CUDA))
    process._ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE(*words)
    impl = counted(counted(address, 0, 0, CUDA, MIB))
    return kind(struct.unpack("d", struct.pack("Q", impl))[0])


def three():
    return [tensor() for _ in range(3)]


# A failure asks for a census at the main thread's next safe point.
fail = functools.partial(
    process._ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE,
    *map(ctypes.c_long, (MIB, 0, 0, CUDA)),
)


def census():
    fail()
    for _ in range(3):
        time.sleep(0)


def names():
    class Plain:
        shared = three()

        def __init__(self):
            self.first, self.history = None, three()

    class Slotted:
        __slots__ = ("values",)

    def enclose(enclosed):
        return lambda: enclosed

    def generate():
        received = three()
        yield
        yield received

    def work():
        backlog = three()
        started.set()
        finished.wait()
        return backlog

    global registry  # noqa: PLW0603
    registry = {"train": three(), "hunter2 is the password": three()}
    plain, seen, slotted = Plain(), Plain(), Slotted()
    vars(seen)
    slotted.values, closure, generator = three(), enclose(three()), generate()
    recent = collections.deque(three(), 12)
    cached = functools.lru_cache(6)(lambda _: tensor())
    started, finished = threading.Event(), threading.Event()
    threading.Thread(target=work).start()
    started.wait()
    next(generator)
    for key in range(3):
        cached(key)
    census()
    finished.set()
    return plain, closure, recent


def hostile_objects():
    calls = []

    def spy(name):
        return lambda *_: calls.append(name) or 1 / 0

    spied = "getattribute getattr repr str hash eq len iter getitem bool torch_function index"
    methods = {f"__{name}__": spy(name) for name in spied.split()}
    meta = type("Meta", (type,), {"__getattr__": spy("class"), "__repr__": spy("class")})
    kept = [meta("Hostile", (base,), dict(methods))() for base in (object, list, dict, set)]
    for each in kept:
        object.__setattr__(each, "held", three())
    kept.append(tensor(meta("Subclass", (Tensor,), dict(methods))))
    key = type("Key", (str,), {"__hash__": lambda _: calls.append("hash") or 1})("name")
    kept.append({key: three()})
    kept.append(type("Lazy", (), {"__dict__": property(spy("dict"))})())
    sys.modules["lazy"] = kept[0]
    calls.clear()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(frame.f_code.co_name))
    census()
    sys.setprofile(None)
    del sys.modules["lazy"]
    assert calls == ["census"], calls
    return kept


def lifetimes():
    class Cycle:
        def __init__(self):
            self.held, self.itself = three(), self

    def counts():
        return [sys.getrefcount(each) for each in (kept, *kept, Tensor, Cycle)]

    gc.disable()
    collections_begun = []
    gc.callbacks.append(lambda *_: collections_begun.append(1))
    garbage, kept = weakref.ref(Cycle()), three()
    before = counts()
    census()
    assert counts() == before
    assert garbage() and not collections_begun
    last = weakref.ref(kept.pop())
    assert not last()
    gc.collect()
    assert not garbage()


def collector_on_a_hair_trigger():
    def collections_during(action):
        gc.collect()
        before = len(begun)
        action()
        for _ in range(3):
            time.sleep(0)
        return len(begun) - before

    begun, kept = [], three()
    gc.callbacks.append(lambda *_: begun.append(1))
    gc.set_threshold(5)
    collections_during(fail)
    assert collections_during(fail) == collections_during(process.getpid)
    return kept


def pending_exception():
    def attempt():
        held = three()
        try:
            collections.deque(map(lambda action: action(), [fail, {}.popitem]), 0)  # noqa: C417
        finally:
            census()
        return held

    try:
        try:
            raise ValueError("first")
        except ValueError:
            attempt()
    except KeyError as error:
        census()
        assert sys.exc_info()[1] is error
        assert repr(error.__context__) == "ValueError('first')"
        functions = [frame.name for frame in traceback.extract_tb(error.__traceback__)]
        assert functions == ["pending_exception", "attempt", "<lambda>"]
    else:
        raise AssertionError("the exception was lost")


def forks():
    def keep_asking():
        while not finished.is_set():
            fail()
            time.sleep(0.001)

    kept, finished = three(), threading.Event()
    threading.Thread(target=keep_asking).start()
    for _ in range(10):
        if not (child := os.fork()):
            kept += three()
            census()
            os._exit(7)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    finished.set()
    census()


def threads():
    def churn(depth):
        piles = {index: [[tensor()] * 3, {index}] for index in range(3)}
        return churn(depth - 1) if depth else len(piles)

    def work():
        results.append(sum(churn(4) for _ in range(10)))

    kept, results = three(), []
    sys.setswitchinterval(1e-5)
    workers = [threading.Thread(target=work) for _ in range(6)]
    for worker in workers:
        worker.start()
    while any(worker.is_alive() for worker in workers):
        census()
    assert results == [30] * 6
    census()
    return kept


def signals():
    def handle(*_):
        handled.append(tensor())
        if len(handled) == 20:
            raise KeyboardInterrupt
        signal.setitimer(signal.ITIMER_REAL, 0.001)

    handled = []
    signal.signal(signal.SIGALRM, handle)
    signal.setitimer(signal.ITIMER_REAL, 0.001)
    try:
        while True:
            census()
    except KeyboardInterrupt:
        assert len(handled) == 20


def interpreter_exit():
    class Late:
        def __del__(self, fail=fail):
            fail()

    def keep_asking():
        while True:
            fail()
            time.sleep(0.001)

    global kept, late
    kept, late = three(), Late()
    census()
    threading.Thread(target=keep_asking, daemon=True).start()


def large_heap():
    """Prints the processor's seconds and the KiB that a census took."""
    gc.disable()
    kept, objects = three(), int(sys.argv[2])
    heap = [(kept,) for _ in range(objects)]
    heap.append([tensor() for _ in range(20)])
    before = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    census()
    after = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    print(after[0] - before[0], after[1] - before[1], flush=True)
    os._exit(0)


globals()[sys.argv[1]]()
