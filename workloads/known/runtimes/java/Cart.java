// SPDX-License-Identifier: MIT OR Apache-2.0
package com.shop;

/** Its own monitor guards it. */
final class Cart {
    int items;

    long add() {
        long start = System.nanoTime();
        synchronized (this) {
            items++;
            return System.nanoTime() - start;
        }
    }

    long checkOut(long holdMillis) throws InterruptedException {
        long start = System.nanoTime();
        synchronized (this) {
            long waited = System.nanoTime() - start;
            if (holdMillis > 0) {
                Thread.sleep(holdMillis);
            }
            return waited;
        }
    }
}
