"""Compares what the probe reads with Python's own frames. Usage: python_stacks.py PROBE CASE."""

import asyncio
import contextlib
import ctypes
import gc
import itertools
import os
import sys
import threading
import time

HAS_COLUMNS = sys.version_info >= (3, 11)
MOST = 256


class Text(ctypes.Structure):
    """A std::string_view of libstdc++."""

    _fields_ = [("size", ctypes.c_size_t), ("data", ctypes.c_void_p)]

    def __str__(self):
        return ctypes.string_at(self.data, self.size).decode(errors="surrogateescape")


class Place(ctypes.Structure):
    _fields_ = [
        ("file", Text),
        ("function", Text),
        ("line", ctypes.c_int),
        ("column", ctypes.c_int),
        ("first_seen", ctypes.c_long),
    ]


class Stack(ctypes.Structure):
    _fields_ = [
        ("places", ctypes.c_void_p * MOST),
        ("count", ctypes.c_size_t),
        ("cut", ctypes.c_size_t),
        ("is_full", ctypes.c_bool),
    ]


class Method(ctypes.Structure):
    _fields_ = [
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    ]


probe, probe_with_gil = ctypes.CDLL(sys.argv[1]), ctypes.PyDLL(sys.argv[1])
for name in ["read", "last", "read_on_new_thread", "backward", "run_engine", "run_confined_engine"]:
    for library in probe, probe_with_gil:
        getattr(library, f"probe_{name}").restype = ctypes.POINTER(Stack)
probe.probe_problem.restype = probe.probe_binary.restype = ctypes.c_char_p


def addresses(stack):
    return stack.contents.places[: stack.contents.count]


def described(address):
    place = Place.from_address(address)
    return str(place.file), str(place.function), place.line, place.column


def expected(frame):
    while frame is not None:
        code, column = frame.f_code, None
        if HAS_COLUMNS:
            column = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None), [None] * 4)[2]
        names = code.co_filename, code.co_qualname if HAS_COLUMNS else code.co_name
        names = [name.replace("\ud800", r"\ud800") for name in names]
        yield (*names, frame.f_lineno or 0, 0 if column is None else column + 1)
        frame = frame.f_back


def launch(read=probe.probe_read):
    """The places of its callers, which must be those that Python has."""
    places = addresses(read())[1:]
    ours, theirs = list(map(described, places)), list(expected(sys._getframe(1)))[: MOST - 1]
    assert ours == theirs, (ours, theirs)
    return places


def compiled(source, file="<made>"):
    names = {"launch": launch, "probe": probe, "addresses": addresses}
    exec(compile(source, file, "exec"), names)
    return names


@contextlib.contextmanager
def running(*jobs):
    """Each job is repeated on a thread of its own."""
    stop = threading.Event()

    def repeat(job):
        while not stop.is_set():
            job()

    threads = [threading.Thread(target=repeat, args=[job]) for job in jobs]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        for thread in threads:
            thread.join()


def nested(depth, job):
    return nested(depth - 1, job) if depth else job()


def kinds_of_frames():
    def generator():
        yield launch()
        try:
            yield
        except KeyError:
            yield launch()

    def delegating():
        yield from generator()

    async def inner():
        await asyncio.sleep(0)
        launch()

    async def outer():
        await inner()

    class Body:
        launch()

        def __init__(self):
            launch()

        def __getitem__(self, index):
            return launch()

        @property
        def value(self):
            return launch()

    for _ in range(70):
        launch(probe_with_gil.probe_read)
        thrown = delegating()
        next(thrown), next(thrown), thrown.throw(KeyError())
        assert [Body()[0] and Body().value for _ in delegating()]
        sorted([1], key=lambda _: launch())
    asyncio.run(outer())
    assert probe.probe_read_on_new_thread().contents.count == 0
    assert probe.probe_problem() == b""
    assert b"python" in probe.probe_binary().rpartition(b"/")[2]


def frames_that_have_not_begun():
    """Until 3.12 a collection can start while a frame makes its cells."""

    def with_cells(first, second):
        yield lambda: (first, second)

    failures = []
    sys.unraisablehook = failures.append
    gc.callbacks.append(lambda *_: launch())
    gc.set_threshold(1)
    kept = [with_cells(index, index) for index in range(100)]
    gc.callbacks.clear()
    assert kept and not failures, failures[0].exc_value


def line_tables():
    compiled("\n" * 70000 + "launch()")
    compiled("x = [" + "0, " * 3000 + "launch()]")
    compiled("launch(\n" + "\n" * 300 + "probe.probe_read)\nlaunch()")
    compiled("for _ in 1, 2:\n" + "".join(f"  x = {' ' * line}launch()\n" for line in range(200)))
    function = compiled("def function(): return addresses(probe.probe_read())")["function"]
    for table in [b"", b"\xff", b"\xf0" + b"\x7f" * 40, bytes(range(256))]:
        function.__code__ = function.__code__.replace(co_linetable=table)
        assert described(function()[0])[:2] == ("<made>", "function")


def names():
    class Subclass(str):
        pass

    function = compiled("def function(): return launch()")["function"]
    texts = [
        "",
        "a",
        "caf\xe9",
        "\u043a\u043e\u0434",
        "\U0001f40d\xe9",
        "a\udc80\ud800",
        "x" * 5000,
        "aa",
        "\u6161",
    ]
    for kind in Subclass, str:
        places = set()
        for text in texts:
            fields = ["co_filename", "co_qualname" if HAS_COLUMNS else "co_name"]
            function.__code__ = function.__code__.replace(**dict.fromkeys(fields, kind(text)))
            places.add(function()[0])
        assert len(places) == len(texts)
    assert all(abs(Place.from_address(place).first_seen - time.time()) < 3600 for place in places)


def one_place_for_each_call():
    fast_call = 0x80
    method = Method(b"builtin", ctypes.cast(probe.probe_builtin, ctypes.c_void_p), fast_call)
    make = ctypes.pythonapi.PyCFunction_NewEx
    make.restype = ctypes.py_object
    builtin = make(ctypes.byref(method), ctypes.py_object(0), None)

    def read():
        builtin()
        return addresses(probe.probe_last())

    class Model:
        def __init__(self):
            self.made = read()

        def __getitem__(self, index):
            return read()

        def __call__(self):
            return self.method(keyword=1)

        def method(self, keyword):
            return read()

        @property
        def value(self):
            return read()

    def generator():
        yield read()

    def step():
        model = Model()
        stacks = [read(), read(), model.made, model[0], model(), model.value, model.method(1)]
        for stack in generator():
            stacks.append(stack)
        return tuple(map(tuple, stacks))

    def trace(*_):
        return trace

    steps = set()
    for index in range(3000):
        if index in (2000, 2100):
            sys.settrace(trace if index == 2000 else None)
        steps.add(step())
    (stacks,) = steps
    assert len(set(stacks)) == len(stacks)
    # These two calls begin in the same column.
    chain = compiled("seen = []\ndef f(): seen.append(launch()[1]); return f\nf()()")
    assert len(set(chain["seen"])) == 2


def reused_addresses():
    for padding in ["", "x = 0\n" * 600]:
        places, code_addresses = {}, []
        for index in range(300):
            key = file, gap = f"file{index % 3}.py", index // 3 % 5
            code = compile("x = 0\n" + "\n" * (gap + 3) + padding + "found = launch()[0]", file, "exec")
            found = {"launch": launch}
            exec(code, found)
            assert places.setdefault(key, found["found"]) == found["found"]
            code_addresses.append(id(code))
            del code, found
        assert len(set(code_addresses)) < len(code_addresses)
        assert len(set(places.values())) == 15
        assert all(described(place)[0] == file for (file, _), place in places.items())


def deep_stacks():
    sys.setrecursionlimit(20000)
    nested(400, launch)
    base = len(launch())
    for depth in [MOST - base - 2, MOST - base - 1, 1000]:
        stack = nested(depth, lambda: probe.probe_read()).contents
        assert (stack.count, stack.cut) == (MOST, depth + base + 2 - MOST)
    assert 1000 < nested(6000, probe.probe_read).contents.cut < 6000


def the_cap():
    function = compiled("def function(): return probe.probe_read().contents")["function"]
    code = function.__code__

    def fill(files):
        for count, file in enumerate(files):
            function.__code__ = code.replace(co_filename=file)
            if (stack := function()).is_full:
                assert stack.count == 0
                return count
            assert stack.count > 0
        return None

    counts = [
        fill(files)
        for files in [
            ("same" * 2500 for _ in range(5000)),
            (f"{index:010000}" for index in range(5000)),
            (str(index) for index in range(5000)),
            ["same" * 2500],
        ]
    ]
    assert counts[0] is None and 1400 < counts[1] < 1600 and counts[2] < 100 and counts[3] is None, counts


def threads_and_forks():
    found = [{} for _ in range(4)]

    def work(into):
        for index in range(200):
            into[index] = compiled("found = launch()[0]", f"file{index}.py")["found"]

    threads = [threading.Thread(target=work, args=[into]) for into in found]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert all(len(into) == 200 and into == found[0] for into in found)

    numbers = itertools.count()
    with running(*[lambda: compiled("probe.probe_read()", f"{next(numbers) % 20000}.py")] * 2):
        for _ in range(10):
            if (child := os.fork()) == 0:
                compiled("launch()", "child.py")
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0


def entry_of(function, file):
    return compiled(f"def {function}(engine): return engine()", file)[function]


NEWER = entry_of("_engine_run_backward", "/h\u00f6me/\u043a/torch/autograd/graph.py")
OLDER = [entry_of(function, "/site/torch/autograd/__init__.py") for function in ["backward", "grad"]]


def check_backward(entry):
    places = addresses(entry(probe.probe_run_engine))
    assert [described(place)[1] for place in places[:2]] == [entry.__name__, "check_backward"]
    assert places[1:2] and list(map(described, places[2:])) == list(expected(sys._getframe(1)))
    return places


@contextlib.contextmanager
def waiting_in(entry):
    lock = threading.Lock()
    with lock:
        thread = threading.Thread(target=entry, args=[lock.acquire])
        thread.start()
        while sys._current_frames()[thread.ident].f_code is not entry.__code__:
            time.sleep(0.001)
        yield
    thread.join()


def backward_callers():
    for entry in [NEWER, *OLDER]:
        check_backward(entry)
    own, other = (addresses(NEWER(engine)) for engine in [probe.probe_read, probe.probe_run_engine])
    assert own == other
    assert not addresses(probe.probe_run_engine())
    assert not addresses(NEWER(probe.probe_backward))
    assert not addresses(NEWER(lambda: probe.probe_run_engine()))
    assert not addresses(
        entry_of("_engine_run_backward", "/notorch/autograd/graph.py")(probe.probe_run_engine)
    )
    assert not addresses(NEWER(probe.probe_run_confined_engine))
    with waiting_in(NEWER):
        assert described(addresses(probe.probe_backward())[0])[1] == "_engine_run_backward"
        assert not addresses(NEWER(probe.probe_run_engine))
    with waiting_in(OLDER[0]):
        check_backward(NEWER)
        assert not addresses(OLDER[1](probe.probe_run_engine))


def backward_among_threads():
    def short_lived():
        thread = threading.Thread(target=nested, args=[300, lambda: compiled("x = [0 for _ in 'ab']")])
        thread.start()
        thread.join()

    sys.setswitchinterval(1e-4)
    with running(short_lived, short_lived, short_lived):
        assert len({tuple(nested(20, lambda: check_backward(NEWER))) for _ in range(300)}) == 1


def the_end_of_python():
    class Late:
        def __del__(self, read=probe.probe_read):
            read()

    sys.late = Late()
    for _ in range(2):
        threading.Thread(target=nested, args=[50, probe.probe_read_for_ever], daemon=True).start()
    probe.probe_read_at_exit()
    time.sleep(0.02)


def unknown_interpreter():
    assert not addresses(probe.probe_read()) and not addresses(NEWER(probe.probe_run_engine))
    assert probe.probe_binary()
    print(probe.probe_problem().decode())


def fail(failure):
    sys.excepthook(*failure[:3])
    os._exit(1)


threading.excepthook = fail
globals()[sys.argv[2]]()
