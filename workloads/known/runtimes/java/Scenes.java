// SPDX-License-Identifier: MIT OR Apache-2.0
package com.shop;

import static com.shop.Main.note;
import static com.shop.Main.play;

import java.net.URL;
import java.net.URLClassLoader;
import java.nio.file.Files;
import java.time.Duration;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.FutureTask;
import java.util.concurrent.Semaphore;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;
import java.util.concurrent.locks.ReentrantReadWriteLock;
import java.util.concurrent.locks.StampedLock;
import jdk.jfr.Recording;
import jdk.jfr.consumer.RecordingFile;

final class Scenes {
    private static final long HOLD_MILLIS = 8;
    private static final long LOAD_NANOS = 1_000_000_000L;

    private Scenes() {}

    private static void slowAmongQuick(String name, int rounds, Callable<Long> slow, Callable<Long> quick)
            throws Exception {
        play(name, rounds, List.of(slow, quick, quick, quick, quick));
    }

    private static Long batch(Cart cart, Lock lock) throws Exception {
        synchronized (cart) {
            return Till.pay(lock);
        }
    }

    /** One stall, through a monitor and a lock. */
    static void chain() throws Exception {
        var cart = new Cart();
        var lock = new ReentrantLock();
        List<Callable<Long>> steps = List.of(() -> Till.count(lock, 500), () -> batch(cart, lock), cart::add, cart::add);
        for (var step : steps) {
            new Thread(new FutureTask<>(step)).start();
            Thread.sleep(40);
        }
        cart.add();
        Thread.sleep(50);
    }

    /** One slow holder among four quick users, of a monitor and then of a lock. */
    static void ledger() throws Exception {
        var cart = new Cart();
        var lock = new ReentrantLock();
        slowAmongQuick("monitor", 120, () -> cart.checkOut(HOLD_MILLIS), cart::add);
        slowAmongQuick("lock", 60, () -> Till.count(lock, HOLD_MILLIS), () -> Till.pay(lock));
    }

    private static long shop(Cart cart, long holdMillis) throws InterruptedException {
        return cart.checkOut(holdMillis);
    }

    private static long browse(Cart cart) {
        return cart.add();
    }

    /** The same for a monitor, once the methods that take it are inlined into others. */
    static void inlined() throws Exception {
        var cart = new Cart();
        for (int round = 0; round < 50_000; round++) {
            note("warm-up", shop(cart, round % 1000 == 0 ? 1 : 0) + browse(cart));
        }
        slowAmongQuick("monitor", 120, () -> shop(cart, HOLD_MILLIS), () -> browse(cart));
    }

    private static void readersAndWriter(String name, Lock read, Lock write) throws Exception {
        Callable<Long> reader = () -> {
            note(name + " read", Till.count(read, HOLD_MILLIS / 2));
            return 0L;
        };
        play(name + " write", 40, List.of(() -> Till.count(write, HOLD_MILLIS), reader));
    }

    private static long audit() throws InterruptedException {
        long start = System.nanoTime();
        synchronized (Till.class) {
            long waited = System.nanoTime() - start;
            Thread.sleep(HOLD_MILLIS);
            return waited;
        }
    }

    static void kinds() throws Exception {
        var shared = new ReentrantReadWriteLock();
        readersAndWriter("ReentrantReadWriteLock", shared.readLock(), shared.writeLock());
        var stamped = new StampedLock();
        readersAndWriter("StampedLock", stamped.asReadLock(), stamped.asWriteLock());
        var counters = new Semaphore(2);
        play("Semaphore", 30, Collections.nCopies(4, () -> Till.queue(counters, HOLD_MILLIS)));
        play("class", 30, Collections.nCopies(2, Scenes::audit));
    }

    /** Flight Recorder's account of the same waits, by the class of the monitor or of the lock. */
    static void recorded() throws Exception {
        var file = Files.createTempFile("shop", ".jfr");
        try (var recording = new Recording()) {
            recording.enable("jdk.JavaMonitorEnter").withThreshold(Duration.ZERO);
            recording.enable("jdk.ThreadPark").withThreshold(Duration.ZERO);
            recording.start();
            ledger();
            recording.stop();
            recording.dump(file);
        }
        for (var event : RecordingFile.readAllEvents(file)) {
            var lock = event.getClass(event.hasField("monitorClass") ? "monitorClass" : "parkedClass");
            note(lock == null ? "nothing" : lock.getName(), event.getDuration().toNanos());
        }
        Files.delete(file);
    }

    /** A thread waits from before the trace to its end. */
    static void getStuck() throws Exception {
        var cart = new Cart();
        new Thread(new FutureTask<>(() -> cart.checkOut(Long.MAX_VALUE))).start();
        Thread.sleep(100);
        new Thread(cart::add, "last-in-the-longest-queue").start();
        Thread.sleep(100);
    }

    static void stuck() throws Exception {
        Thread.sleep(1500);
    }

    private static long stall(Lock lock) throws InterruptedException {
        Thread.sleep(1000);
        lock.lock();
        long start = System.nanoTime();
        Thread.sleep(200);
        long held = System.nanoTime() - start;
        lock.unlock();
        return held;
    }

    /** One long hold, among more waits than a small budget can follow. */
    static void stalled() throws Exception {
        var lock = new ReentrantLock(true);
        long end = System.nanoTime() + 1_500_000_000L;
        Callable<Long> work = () -> {
            while (System.nanoTime() < end) {
                Till.pay(lock);
            }
            return 0L;
        };
        play("stall_ns", 1, List.of(() -> stall(lock), work, work, work));
    }

    static void virtual() throws Exception {
        var start = Thread.class.getMethod("startVirtualThread", Runnable.class);
        ((Thread) start.invoke(null, (Runnable) new Cart()::add)).join();
        Thread.sleep(1000);
    }

    /** Until the next line of input, threads make garbage and wait in code that is ever compiled anew. */
    static void churning() throws Exception {
        var line = new FutureTask<>(Main::awaitLine);
        new Thread(line).start();
        var jar = new URL[] {Scenes.class.getProtectionDomain().getCodeSource().getLocation()};
        while (!line.isDone()) {
            try (var loader = new URLClassLoader(jar, null)) {
                var round = loader.loadClass(Scenes.class.getName()).getDeclaredMethod("churn");
                round.setAccessible(true);
                note("wrong", (int) round.invoke(null));
                note("rounds", 1);
            }
            System.gc();
            Thread.sleep(100);
        }
    }

    /** Gives how many items were lost. */
    private static int churn() throws Exception {
        var cart = new Cart();
        var lock = new ReentrantLock();
        play("ns", 10, Collections.nCopies(4, () -> {
            long waited = cart.checkOut(1) + Till.count(lock, 1);
            for (int item = 0; item < 1000; item++) {
                waited += cart.add() + Till.pay(lock) + String.valueOf(waited).length();
            }
            return waited;
        }));
        return 40_000 - cart.items;
    }

    private static long compute(int steps) {
        long value = steps;
        for (int step = 0; step < steps; step++) {
            value = value * 6364136223846793005L + (value >>> 17);
        }
        return value;
    }

    /** For benchmarks: the threads compute inside and outside a lock. */
    private static void load(int threads, boolean isShared, int inside, int outside) throws Exception {
        var shared = new ReentrantLock(true);
        long end = System.nanoTime() + LOAD_NANOS;
        play("operations", 1, Collections.nCopies(threads, () -> {
            var lock = isShared ? shared : new ReentrantLock();
            long operations = 0;
            long sum = 0;
            for (; System.nanoTime() < end; operations++) {
                lock.lock();
                sum += compute(inside);
                lock.unlock();
                sum += compute(outside);
            }
            note("sum", sum & 1);
            return operations;
        }));
    }

    static void uncontended() throws Exception {
        int cpus = Runtime.getRuntime().availableProcessors();
        load(cpus, false, 500, 500);
    }

    static void paced() throws Exception {
        load(4 * Runtime.getRuntime().availableProcessors(), true, 40_000, 60_000);
    }

    static void storm() throws Exception {
        load(64, true, 1000, 1500);
    }
}
