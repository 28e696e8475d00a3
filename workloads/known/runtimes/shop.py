# SPDX-License-Identifier: MIT OR Apache-2.0
"""Usage: shop.py SCENE. It prints "ready" once its idle pools sleep, and plays the scene for each line of input."""

import collections
import hashlib
import json
import os
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

HOLD_S = 0.008
LOAD_S = 1
truth = collections.Counter()


def start(job):
    thread = threading.Thread(target=job, daemon=True)
    thread.start()
    return thread


def play(name, rounds, jobs):
    """Each of the jobs runs so many times on a thread of its own. They give how long they waited."""
    waits = []

    def repeat(job):
        for _ in range(rounds):
            waits.append(job())
            time.sleep(0.001)

    for thread in [start(lambda job=job: repeat(job)) for job in jobs]:
        thread.join()
    truth[name] += sum(waits)


class Store:
    def __init__(self, lock):
        self.lock = lock

    def put(self):
        began = time.monotonic_ns()
        with self.lock:
            return time.monotonic_ns() - began

    def compact(self):
        began = time.monotonic_ns()
        with self.lock:
            waited = time.monotonic_ns() - began
            time.sleep(HOLD_S)
        return waited


def ledger():
    """One slow holder among four quick users."""
    for name, lock in [("Lock", threading.Lock()), ("RLock", threading.RLock())]:
        store = Store(lock)
        play(name, 80, [store.compact] + 4 * [store.put])


class Connections:
    """A lock that is built on a condition."""

    def __init__(self):
        self.free, self.changed = 2, threading.Condition()

    def take(self):
        with self.changed:
            while not self.free:
                self.changed.wait()
            self.free -= 1

    def give(self):
        with self.changed:
            self.free += 1
            self.changed.notify()

    def query(self):
        began = time.monotonic_ns()
        self.take()
        waited = time.monotonic_ns() - began
        time.sleep(HOLD_S)
        self.give()
        return waited


def pooled():
    play("ns", 60, 6 * [Connections().query])


def crunch():
    while True:
        sum(range(200))


def serve():
    """Each sleep gives up the GIL, as I/O does."""
    began = time.monotonic_ns()
    for _ in range(300):
        time.sleep(0.0001)
    return time.monotonic_ns() - began


def convoy():
    alone = serve()
    start(crunch)
    truth["ns"] = serve() - alone


def computing():
    """Threads that all compute wait for the GIL too, but in no convoy."""
    start(crunch)
    start(crunch)
    time.sleep(1.5)


def get_stuck():
    """A thread waits from before the trace to its end."""
    store = Store(threading.Lock())
    store.lock.acquire()
    start(store.put)
    time.sleep(0.1)


def stuck():
    time.sleep(1.5)


def forked():
    """The child plays, and prints."""
    if os.fork():
        threading.Event().wait()
    ledger()


def stalled():
    """One long hold, among more waits than a small budget can follow."""
    lock, is_over = threading.Lock(), threading.Event()

    def work():
        # Not until a set time: the lock is unfair, so the long hold may begin late.
        while not is_over.is_set():
            with lock:
                time.sleep(0)
        return 0

    def stall():
        time.sleep(1)
        with lock:
            began = time.monotonic_ns()
            time.sleep(0.2)
            is_over.set()
            return time.monotonic_ns() - began

    play("stall_ns", 1, [stall] + 3 * [work])


def load(threads, step):
    """For benchmarks."""
    end = time.monotonic() + LOAD_S

    def work():
        operations = 0
        while time.monotonic() < end:
            step()
            operations += 1
        return operations

    play("operations", 1, threads * [work])


def uncontended():
    load(1, Store(threading.Lock()).put)


def take_turns(inside, outside):
    """Hashing gives up the GIL, so the threads do meet at the lock."""
    lock, inside, outside = threading.Lock(), bytes(inside), bytes(outside)

    def step():
        with lock:
            hashlib.md5(inside)
        hashlib.md5(outside)

    load(4, step)


def paced():
    take_turns(50_000, 30_000)


def storm():
    take_turns(2048, 3000)


def start_idle_pools():
    """They get a little work all the time."""
    executor, orders, never = ThreadPoolExecutor(2), queue.Queue(), threading.Event()

    def feed():
        while not never.wait(0.05):
            executor.submit(orders.put, None)

    def consume():
        while True:
            orders.get()

    for job in [feed, consume, consume, never.wait, queue.SimpleQueue().get]:
        start(job)
    time.sleep(0.1)


if sys.argv[1] not in ("computing", "uncontended"):
    start_idle_pools()
if sys.argv[1] == "stuck":
    get_stuck()
print("ready", flush=True)
for _ in sys.stdin:
    truth.clear()
    globals()[sys.argv[1]]()
    print(json.dumps(truth), flush=True)
os._exit(0)
