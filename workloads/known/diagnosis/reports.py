# SPDX-License-Identifier: MIT OR Apache-2.0
"""Parses and sums reports in a pool of threads. The fix is a pool of processes."""

import json
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

REPORT = json.dumps([{"item": f"item {n}", "price": n % 97, "count": n % 5} for n in range(300)])


def sum_reports(deadline):
    done = 0
    while time.monotonic() < deadline:
        sum(line["price"] * line["count"] for line in json.loads(REPORT))
        done += 1
    return done


if __name__ == "__main__":
    executor = ProcessPoolExecutor if "FIXED" in os.environ else ThreadPoolExecutor
    start = time.monotonic()
    with executor(4) as pool:
        done = sum(pool.map(sum_reports, [start + 2] * 4))
    print(json.dumps({"ops_per_s": round(done / (time.monotonic() - start))}))
