"""Calls to the stand-in driver, for the scripts of test_interposer.py."""

import ctypes
import struct

driver = ctypes.CDLL("libcuda.so.1")
driver.cuInit(0)
FAULT = 13
_images = []


def kernel(name="store", sizes=""):
    handle = ctypes.c_void_p()
    _images.append(ctypes.create_string_buffer(sizes.encode()))
    driver.cuModuleGetFunction(ctypes.byref(handle), _images[-1], name.encode())
    return handle


def addresses(values):
    return (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))


def launch(handle, x=1, *values, y=1, by=driver.cuLaunchKernel, extra=None):
    return by(handle, x, y, 1, 1, 1, 1, 0, None, addresses(values) if values else None, extra)


def look_up(name, version, flags=0, by=driver.cuGetProcAddress_v2):
    found = ctypes.c_void_p()
    by(name.encode(), ctypes.byref(found), version, ctypes.c_uint64(flags), None)
    function = ctypes.CFUNCTYPE(ctypes.c_int)(found.value)
    function.argtypes = None
    return function


def wait():
    return driver.cuCtxSynchronize()


def check(status):
    """As a framework does."""
    if status != 0:
        raise RuntimeError("CUDA error: " + ("invalid argument" if status == 1 else f"status {status}"))


def launch_with(handle, x=1, stream=None, dependent=0):
    """By cuLaunchKernelEx, with one attribute: whether it is a programmatic dependent."""
    attribute = (ctypes.c_uint * 18)(6, 0, dependent)
    config = struct.pack("7IPPI", x, 1, 1, 1, 1, 1, 0, stream or 0, ctypes.addressof(attribute), 1)
    return driver.cuLaunchKernelEx(config, handle, None, None)


def on_thread(function, *arguments):
    import threading

    thread = threading.Thread(target=function, args=arguments)
    thread.start()
    thread.join()
