"""stress.py FIRST_SEED COUNT: runs random programs on a GPU, and checks every value.

A program is a few phases. In each, several threads work at once on their share of the arrays, or
the main thread does one thing that needs the process to itself. Every program is correct by torch's
and CuPy's own rules, so a wrong value is tensorspan's. A seed fixes the steps, not their timing.
"""

import collections
import concurrent.futures
import contextlib
import dataclasses
import gc
import os
import random
import sys
import traceback
import warnings
from itertools import repeat
from pathlib import Path

import numpy as np
import tensorspan as ts
from handover_frameworks import cupy, spin_kernel, torch

MIB = 1 << 20
SHAPES = [(16, 48)] * 5 + [(512, 512)] * 2 + [(1024, 1024)]
DELAY_CYCLES = 400_000  # about 0.2 ms: long enough for the host to run several steps ahead
FRAMEWORK_LIMIT = 2048 * MIB
SAMPLES = 10

PATTERNS = {shape: np.arange(np.prod(shape), dtype="int32").reshape(shape) for shape in SHAPES}
GPU_PATTERNS = {
    "torch": {shape: torch.from_numpy(array).cuda() for shape, array in PATTERNS.items()},
    "cupy": {shape: cupy.asarray(array) for shape, array in PATTERNS.items()},
}
STREAMS = {
    "torch": [torch.cuda.default_stream(), *(torch.cuda.Stream(priority=-p) for p in (0, 0, 1))],
    "cupy": [cupy.cuda.Stream.null, cupy.cuda.Stream.ptds, cupy.cuda.Stream()]
    + [cupy.cuda.Stream(non_blocking=True) for _ in range(2)],
}
THREADS = [concurrent.futures.ThreadPoolExecutor(1) for _ in range(3)]


@dataclasses.dataclass
class Array:
    """It holds its shape's pattern plus `value`, once its stream has caught up."""

    data: object
    framework: str  # "torch", "cupy", or "ts" for a Tensor
    stream: object
    value: int
    lent: object = None  # the Tensor under it, if torch's record_stream cannot guard the memory

    @contextlib.contextmanager
    def on_stream(self):
        with using(self.framework, self.stream):
            yield


def using(framework, stream):
    if framework == "ts":
        return contextlib.nullcontext()
    return torch.cuda.stream(stream) if framework == "torch" else stream


class Worker:
    """One thread's share of a program."""

    def __init__(self, seed, arrays):
        self.random = random.Random(seed)
        self.arrays = arrays
        self.results = []  # (step, array, value), to be compared once everything has run

    def pick_stream(self, framework):
        if framework == "cupy" and self.random.random() < 0.1:
            return cupy.cuda.Stream(non_blocking=True)  # destroyed with its last array
        return self.random.choice(STREAMS[framework])

    def pick_place(self, framework=None):
        framework = framework or self.random.choice(["torch", "cupy"])
        return framework, self.pick_stream(framework)

    def new_contents(self):
        return self.random.choice(SHAPES), self.random.randrange(1, 1 << 30)

    def flip_a_coin(self):
        return self.random.random() < 0.5

    def delay(self, framework):
        if self.random.random() < 0.7:
            if framework == "torch":
                torch.cuda._sleep(DELAY_CYCLES)
            else:
                spin_kernel((1,), (1,), (np.int64(DELAY_CYCLES),))

    def fill(self, array):
        with array.on_stream():
            self.delay(array.framework)
            add = torch.add if array.framework == "torch" else cupy.add
            add(GPU_PATTERNS[array.framework][tuple(array.data.shape)], array.value, out=array.data)
        return array

    def take(self, framework=None):
        """Removes one of the arrays, in that framework if one is named."""
        if not self.arrays:
            self.allocate()
        array = self.arrays.pop(self.random.randrange(len(self.arrays)))
        if array.framework == "ts" or (framework and array.framework != framework):
            return self.move(array, *self.pick_place(framework))
        return array

    def move(self, array, framework, stream, **options):
        with array.on_stream():
            view = ts.view(array.data)
        with using(framework, stream):
            data = ts.to(view, framework, **options)
        return Array(data, framework, stream, array.value, None if options else view)

    def keep_result(self, step, framework, data, value):
        self.delay(framework)
        self.results.append((step, data.clone() if framework == "torch" else data.copy(), value))

    # The steps that any thread takes.

    def allocate(self):
        (framework, stream), (shape, value) = self.pick_place(), self.new_contents()
        with using(framework, stream):
            if framework == "torch":
                data = torch.empty(shape, dtype=torch.int32, device="cuda")
            else:
                data = cupy.empty(shape, "int32")
        self.arrays.append(self.fill(Array(data, framework, stream, value)))

    def allocate_ours(self):
        (framework, stream), (shape, value) = self.pick_place(), self.new_contents()
        on = self.random.choice([None, stream])
        tensor = ts.empty(shape, "int32", "cuda", stream=on, shared=self.random.random() < 0.05)
        with using(framework, stream):
            data = ts.to(tensor, framework)
        self.arrays.append(self.fill(Array(data, framework, stream, value)))

    def upload(self):
        (framework, stream), (shape, value) = self.pick_place(), self.new_contents()
        with using(framework, stream):
            data = ts.to(PATTERNS[shape] + value, framework, device="cuda")
        self.arrays.append(Array(data, framework, stream, value))

    def upload_from_pinned(self):
        stream, (shape, value) = self.pick_stream("torch"), self.new_contents()
        if self.random.random() < 0.5:
            pinned = ts.to(PATTERNS[shape] + value, "torch", device="pinned")
        else:
            pinned = ts.to(ts.empty(shape, "int32", "pinned"), "torch")
            np.add(PATTERNS[shape], value, out=pinned.numpy())
        with torch.cuda.stream(stream):
            self.delay("torch")
            self.arrays.append(Array(pinned.to("cuda", non_blocking=True), "torch", stream, value))

    def download_to_pinned(self):
        array = self.take("torch")
        pinned = ts.to(ts.empty(tuple(array.data.shape), "int32", "pinned"), "torch")
        with array.on_stream():
            self.delay("torch")
            pinned.copy_(array.data, non_blocking=True)
            self.results.append(("download_to_pinned", ts.to(pinned, "numpy").copy(), array.value))

    def download(self):
        array = self.take()
        with array.on_stream():
            self.results.append(("download", ts.to(array.data, "numpy", device="cpu"), array.value))
        self.arrays.append(array)

    def upload_batch(self):
        """Its pageable sources are overwritten at once, and its pinned ones dropped."""
        framework, stream = self.pick_place()
        contents = [self.new_contents() for _ in range(self.random.randint(1, 4))]
        dtype = self.random.choice(["int32", "int64", "uint32"])
        arrays = [(PATTERNS[shape] + value).astype(dtype) for shape, value in contents]
        sources = ts.copy(arrays, "pinned") if self.flip_a_coin() else arrays
        with using(framework, stream):
            self.delay(framework)
            batch = ts.to(
                sources, framework, device="cuda", dtype="int32", non_blocking=self.flip_a_coin()
            )
        for array, data, (_, value) in zip(arrays, batch, contents, strict=True):
            array.fill(0)
            self.arrays.append(Array(data, framework, stream, value))

    def take_views(self):
        """Removes a few arrays, each on its own stream, and gives them as Tensors."""
        views, values = [], []
        for _ in range(self.random.randint(1, 4)):
            array = self.take()
            with array.on_stream():
                self.delay(array.framework)
                views.append(ts.view(array.data))
            values.append(array.value)
        return views, values

    def download_batch(self):
        views, values = self.take_views()
        place = self.random.choice(["cpu", "pinned"])
        dtype = self.random.choice(["int32", "int64"])
        batch = ts.copy(views, place, dtype=dtype, non_blocking=self.flip_a_coin())
        del views
        if self.flip_a_coin():  # and up again, before the download may have begun
            framework, stream = self.pick_place()
            with using(framework, stream):
                batch = ts.to(batch, framework, device="cuda", dtype="int32", non_blocking=True)
            self.arrays += map(Array, batch, repeat(framework), repeat(stream), values)
        else:
            copies = (array.copy() for array in ts.to(batch, "numpy"))
            self.results += zip(repeat("download_batch"), copies, values)

    def convert_batch(self):
        views, values = self.take_views()
        wide = ts.copy(views, dtype="int64")
        framework, stream = self.pick_place()
        with using(framework, stream):
            batch = ts.to(wide, framework, dtype="int32")
        self.arrays += map(Array, batch, repeat(framework), repeat(stream), values)

    def hand_over(self):
        self.arrays.append(self.move(self.take(), *self.pick_place()))

    def copy_transposed(self):
        array = self.take()
        array.data = array.data.T
        copy = self.move(array, *self.pick_place(), copy=True)
        copy.data = copy.data.T
        self.arrays.append(copy)

    def copy_to_ours(self):
        array = self.take()
        with array.on_stream():
            copy = ts.copy(array.data, stream=self.random.choice([None, self.pick_place()[1]]))
        self.arrays.append(Array(copy, "ts", None, array.value))

    def copy_into(self):
        source, destination = self.take(), self.take()
        if source.data.shape == destination.data.shape:
            with source.on_stream():
                view = ts.view(source.data)
            with destination.on_stream():
                ts.copy(view, out=destination.data)
            destination.value = source.value
        self.arrays.append(destination)

    def write(self):
        array = self.take()
        array.value = self.new_contents()[1]
        self.arrays.append(self.fill(array))

    def read(self):
        array = self.take()
        with array.on_stream():
            self.keep_result("read", array.framework, array.data, array.value)
        if self.random.random() < 0.5:
            self.arrays.append(array)

    def read_on_a_recorded_stream(self):
        array, reader = self.take("torch"), self.pick_stream("torch")
        if array.lent and not hasattr(array.lent, "record_stream"):
            return  # release 1.0 has no way to guard this
        (array.lent or array.data).record_stream(reader)
        reader.wait_stream(array.stream)
        with torch.cuda.stream(reader):
            self.keep_result("read_on_a_recorded_stream", "torch", array.data, array.value)

    def drop(self):
        self.take()

    def collect(self):
        ts.collect()

    STEPS = (
        *(allocate, allocate_ours, upload, upload_from_pinned, download_to_pinned, download),
        *(hand_over, hand_over, hand_over, copy_transposed, copy_to_ours, copy_into),
        *(upload_batch, download_batch, convert_batch),
        *(write, read, read, read_on_a_recorded_stream, read_on_a_recorded_stream, drop, collect),
    )

    def run(self):
        for step in self.random.choices(self.STEPS, k=self.random.randint(3, 8)):
            step(self)
        self.leave_thread()

    def leave_thread(self):
        """An array on a per-thread stream can reach another thread only as a Tensor."""
        for index, array in enumerate(self.arrays):
            if array.stream is cupy.cuda.Stream.ptds:
                with array.on_stream():
                    self.arrays[index] = Array(ts.view(array.data), "ts", None, array.value)

    # The steps that need the process to themselves.

    def capture_in_cupy(self):
        stream = cupy.cuda.Stream(non_blocking=True)
        array = self.move(self.take(), "cupy", stream)
        with stream:
            stream.begin_capture()
            copy = ts.copy(array.data)
            del self.arrays[::2]
            graph = stream.end_capture()
            for _ in range(2):
                array.value += 1
                self.fill(array)
                graph.launch()
                self.keep_result("capture_in_cupy", "cupy", ts.to(copy, "cupy"), array.value)

    def capture_in_torch(self):
        stream, graph = STREAMS["torch"][1], torch.cuda.CUDAGraph()
        array = self.move(self.take(), "torch", stream)
        with torch.cuda.stream(stream):
            graph.capture_begin(capture_error_mode="relaxed")
            result = ts.to(array.data.T, "torch", copy=True).T + 1
            graph.capture_end()
            for _ in range(2):
                array.value += 1
                self.fill(array)
                graph.replay()
                self.keep_result("capture_in_torch", "torch", result, array.value + 1)
            stream.synchronize()

    def fork(self):
        tensors = [ts.empty(16, "int32", place) for place in ("cuda", "pinned")]
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            tensors.clear()
            os._exit(ts.collect(wait=True))
        assert os.waitpid(child, 0)[1] == 0

    def run_short_of_memory(self):
        """Twice, 60% of what a framework may have: the first is still being read as it goes."""
        framework = self.random.choices(["torch", "cupy"], [20, 1])[0]
        reader = STREAMS["cupy"][-1]
        shape, value = self.new_contents()
        for _ in range(2):
            size = FRAMEWORK_LIMIT * 6 // 10 // 4
            if framework == "torch":
                whole = torch.empty(size, dtype=torch.int32, device="cuda")
            else:
                whole = cupy.empty(size, "int32")
            part = whole[: shape[0] * shape[1]].reshape(shape)
            array = self.fill(Array(part, framework, STREAMS[framework][0], value))
            array = self.move(array, "cupy", reader)
            with reader:
                self.keep_result("run_short_of_memory", "cupy", array.data, value)
            del whole, part, array
            reader.synchronize()
        cupy.get_default_memory_pool().free_all_blocks()
        torch.cuda.empty_cache()

    SOLO_STEPS = (
        (capture_in_cupy, 10),
        (capture_in_torch, 2),
        (fork, 0.2),
        (run_short_of_memory, 1),
    )


def is_right(data, value):
    if isinstance(data, np.ndarray):
        return (data == PATTERNS[data.shape] + value).all()
    framework = "torch" if isinstance(data, torch.Tensor) else "cupy"
    return bool((data == GPU_PATTERNS[framework][tuple(data.shape)] + value).all())


def run_program(seed):
    """The steps that gave a wrong value, and how many values were checked."""
    chance = random.Random(seed)
    arrays, results = [], []
    for _ in range(chance.randint(1, 3)):
        chance.shuffle(arrays)
        threads = chance.sample(THREADS, chance.randint(1, len(THREADS)))
        workers = [Worker(chance.random(), arrays[i :: len(threads)]) for i in range(len(threads))]
        arrays.clear()
        futures = [
            thread.submit(worker.run) for thread, worker in zip(threads, workers, strict=True)
        ]
        concurrent.futures.wait(futures)
        for future, worker in zip(futures, workers, strict=True):
            future.result()
            arrays += worker.arrays
            results += worker.results
            worker.arrays.clear()
        alone = Worker(chance.random(), arrays)
        for step, percent in Worker.SOLO_STEPS:
            if chance.random() < percent / 200:
                step(alone)
        alone.leave_thread()
        results += alone.results
    last = Worker(chance.random(), arrays)
    while arrays:
        last.read()
    results += last.results
    torch.cuda.synchronize()
    return [step for step, data, value in results if not is_right(data, value)], len(results)


def measure_memory():
    """MiB of the GPU, MiB of the host, and descriptors, once nothing is left in a cache."""
    torch.cuda.synchronize()
    gc.collect()
    assert ts.collect(wait=True) == 0
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()
    free, total = torch.cuda.mem_get_info()
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return (
        (total - free) // MIB,
        pages * os.sysconf("SC_PAGE_SIZE") // MIB,
        len(os.listdir("/dev/fd")),
    )


def run_programs(first_seed, count):
    """What went wrong, by kind, with the seeds; and the memory in use at each tenth of the way."""
    torch.cuda.set_per_process_memory_fraction(FRAMEWORK_LIMIT / torch.cuda.mem_get_info()[1])
    cupy.get_default_memory_pool().set_limit(FRAMEWORK_LIMIT)
    torch.set_num_threads(1)
    failures, memory, checked = collections.defaultdict(list), [], 0
    for done, seed in enumerate(range(first_seed, first_seed + count), 1):
        try:
            wrong, values = run_program(seed)
            checked += values
        except (RuntimeError, MemoryError, AssertionError) as error:
            failures[traceback.format_exception_only(error)[0][:160]].append(seed)
        else:
            for step in set(wrong):
                failures[f"a wrong value in {step}"].append(seed)
        if done % max(count // SAMPLES, 1) == 0:
            memory.append(measure_memory())
    print(f"{count} programs, {checked} arrays checked; GPU MiB, host MiB, descriptors: {memory}")
    return failures, memory


if __name__ == "__main__":
    found, _ = run_programs(int(sys.argv[1]), int(sys.argv[2]))
    for kind, seeds in found.items():
        print(f"{len(seeds)} programs: {kind.strip()} (seeds {seeds[:5]})")
    sys.exit(bool(found))
