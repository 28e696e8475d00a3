# SPDX-License-Identifier: MIT OR Apache-2.0
"""Processes that claim jobs under a file lock. The fix lets go of the lock before it delivers the job."""

import fcntl
import json
import multiprocessing
import os
import time

IS_FIXED = "FIXED" in os.environ


def deliver():
    # Stands for the reply of a mail server.
    time.sleep(0.003)


def work(deadline):
    done = 0
    while time.monotonic() < deadline:
        with open("spool.lock", "a") as spool:
            fcntl.flock(spool, fcntl.LOCK_EX)
            print(os.getpid(), file=spool, flush=True)
            if not IS_FIXED:
                deliver()
        if IS_FIXED:
            deliver()
        done += 1
    return done


if __name__ == "__main__":
    start = time.monotonic()
    with multiprocessing.Pool(4) as pool:
        done = sum(pool.map(work, [start + 2] * 4, chunksize=1))
    print(json.dumps({"ops_per_s": round(done / (time.monotonic() - start))}))
