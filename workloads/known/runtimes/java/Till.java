// SPDX-License-Identifier: MIT OR Apache-2.0
package com.shop;

import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.Lock;

/** The locks of java.util.concurrent. */
final class Till {
    private Till() {}

    static long pay(Lock lock) {
        long start = System.nanoTime();
        lock.lock();
        long waited = System.nanoTime() - start;
        lock.unlock();
        return waited;
    }

    static long count(Lock lock, long holdMillis) throws InterruptedException {
        long start = System.nanoTime();
        lock.lock();
        try {
            long waited = System.nanoTime() - start;
            if (holdMillis > 0) {
                Thread.sleep(holdMillis);
            }
            return waited;
        } finally {
            lock.unlock();
        }
    }

    static long queue(Semaphore counters, long holdMillis) throws InterruptedException {
        long start = System.nanoTime();
        counters.acquire();
        long waited = System.nanoTime() - start;
        Thread.sleep(holdMillis);
        counters.release();
        return waited;
    }
}
