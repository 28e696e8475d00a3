# SPDX-License-Identifier: MIT OR Apache-2.0
# Prints how long one thread waited for the GIL, which another thread's long call into C holds.
import ctypes
import json
import threading
import time

NAP_S = 0.1
HOLD_US = 1_100_000
keeps_the_gil = ctypes.PyDLL(None)
napping = threading.Event()


def nap():
    napping.set()
    start = time.monotonic()
    time.sleep(NAP_S)
    print(json.dumps({"ns": (time.monotonic() - start - NAP_S) * 1e9}))


thread = threading.Thread(target=nap)
thread.start()
napping.wait()
keeps_the_gil.usleep(HOLD_US)
thread.join()
