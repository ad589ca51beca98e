"""Releases: in loops, on other threads, and while the interpreter ends."""

import concurrent.futures
import gc
import sys
import weakref

import numpy as np
import pytest
import tensorspan as ts
from producers import run_script


@pytest.mark.parametrize("target", ["numpy", "torch", "paddle", "warp", "jax", "tensorflow"])
def test_fresh_tensors_in_a_loop_do_not_pile_up(request, target):
    if target != "numpy":
        request.getfixturevalue(target)
    live = weakref.WeakValueDictionary()
    for turn in range(100):
        source = live[turn] = np.empty(8 << 20, np.uint8)
        shared = ts.to(source[-source.ctypes.data % 64 :], target)
        assert len(live) <= 2
    del source, shared
    gc.collect(0)  # JAX drops its references when Python collects
    assert not list(live)


def test_threads_hand_one_array_around(torch, paddle):
    source = np.arange(64, dtype=np.float32)
    before = sys.getrefcount(source)

    def work(_):
        return {ts.to(ts.to(ts.to(source, "torch"), "paddle"), "numpy")[5] for _ in range(300)}

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [{5}] * 4
    ts.collect()
    assert sys.getrefcount(source) == before


def test_recognising_imports_nothing():
    printed = run_script("""
        import sys
        import tensorspan as ts
        before = set(sys.modules)
        print(ts.view(b"abc").shape, set(sys.modules) - before - {"atexit"})
    """)
    assert printed == "(3,) set()\n"


# Starts a thread that Python knows nothing of, which calls the deleter of a tensor's DLPack export.
C_THREAD = """
    import ctypes
    import tensorspan as ts
    from producers import Versioned

    libc = ctypes.CDLL(None)
    api = ctypes.pythonapi
    api.PyCapsule_GetPointer.restype = ctypes.c_void_p
    USED = b"used_dltensor_versioned"

    def take_export(source):
        capsule = ctypes.py_object(ts.view(source).__dlpack__(max_version=(1, 0)))
        address = api.PyCapsule_GetPointer(capsule, b"dltensor_versioned")
        api.PyCapsule_SetName(capsule, USED)
        return Versioned.from_address(address).deleter, ctypes.c_void_p(address)

    def delete_on_c_thread(source):
        thread = ctypes.c_ulong()
        assert libc.pthread_create(ctypes.byref(thread), None, *take_export(source)) == 0
        return thread
"""


def test_last_release_on_a_c_thread():
    printed = run_script(f"""{C_THREAD}
    class Noisy(bytearray):
        def __del__(self):
            print("released")

    libc.pthread_join(delete_on_c_thread(Noisy(4)), None)
    print("joined")
    """)
    assert printed == "released\njoined\n"


def test_releases_that_race_with_exit():
    printed = run_script(f"""{C_THREAD}
    import numpy as np
    for _ in range(200):
        libc.pthread_detach(delete_on_c_thread(np.zeros(4)))
    print("leaving")
    """)
    assert printed == "leaving\n"


def test_release_after_the_interpreter_has_gone():
    printed = run_script(f"""{C_THREAD}
    getattr(libc, "__cxa_atexit")(*take_export(bytearray(4)), None)
    print("leaving")
    """)
    assert printed == "leaving\n"


def test_tensors_alive_at_exit(torch, paddle):
    printed = run_script("""
        import atexit
        import numpy as np
        import tensorspan as ts
        atexit.register(lambda: print(ts.to(chain[-1], "numpy").tolist()))
        chain = [np.arange(3.0)]
        for target in "torch", "paddle", "numpy", "paddle", "torch":
            chain.append(ts.to(chain[-1], target))
        chain.insert(0, chain)
    """)
    assert printed == "[0.0, 1.0, 2.0]\n"


def test_a_thread_may_work_for_an_exit_handler():
    """The handler is registered first, so it runs after tensorspan's own."""
    printed = run_script("""
        import atexit, threading
        ending = threading.Event()
        atexit.register(lambda: (ending.set(), writer.join()))
        import tensorspan as ts

        def write():
            ending.wait()
            ts.copy(ts.view(last)).close()
            last.extend(b"released")
            print(last.decode())

        last = bytearray(b"taken and ")
        ts.view(last).close()
        writer = threading.Thread(target=write, daemon=True)
        writer.start()
    """)
    assert printed == "taken and released\n"


def test_clearing_the_exit_handlers_is_no_exit():
    """multiprocessing does so in each child that it forks."""
    printed = run_script("""
        import atexit, threading
        import tensorspan as ts
        ts.view(b"abc")
        atexit._clear()
        threading.Thread(target=lambda: print(ts.view(b"abc").shape)).start()
    """)
    assert printed == "(3,)\n"


def test_a_daemon_thread_gets_no_error_while_the_exit_waits_for_a_release():
    printed = run_script("""
        import threading, time
        import tensorspan as ts
        releasing = threading.Event()

        class Slow(bytearray):
            def __del__(self):
                releasing.set()
                time.sleep(0.3)
                print(ts.view(b"abc").shape)

        threading.Thread(target=lambda: ts.view(Slow(4)).close(), daemon=True).start()
        releasing.wait()
    """)
    assert printed == "(3,)\n"


OWNS_ITS_MEMORY = {
    "numpy": lambda array: array.flags.owndata,
    "torch": lambda tensor: tensor.untyped_storage().resizable(),
    "warp": lambda array: array.deleter is not None,
}


@pytest.mark.parametrize("copy", [None, True])
@pytest.mark.parametrize("target", OWNS_ITS_MEMORY)
def test_a_copy_is_the_frameworks_own_memory(request, target, copy):
    if target != "numpy":
        request.getfixturevalue(target)
    assert not OWNS_ITS_MEMORY[target](ts.to(np.arange(3.0), target))
    copied = ts.to(np.arange(3.0).astype(">f8"), target, copy=copy)
    assert OWNS_ITS_MEMORY[target](copied)
    assert ts.to(copied, "numpy").tolist() == [0, 1, 2]
