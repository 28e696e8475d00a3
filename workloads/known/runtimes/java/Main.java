// SPDX-License-Identifier: MIT OR Apache-2.0
package com.shop;

import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.Executors;
import java.util.concurrent.ForkJoinPool;
import java.util.concurrent.FutureTask;
import java.util.concurrent.TimeUnit;
import java.util.stream.Collectors;

/**
 * Usage: java -jar shop.jar SCENE. It prints "ready" once its idle pools sleep, and plays the scene for each
 * line of input.
 */
public final class Main {
    private static final Map<String, Long> TRUTH = new ConcurrentHashMap<>();
    private static final BufferedReader INPUT = new BufferedReader(new InputStreamReader(System.in));

    private Main() {}

    static void note(String name, long amount) {
        TRUTH.merge(name, amount, Long::sum);
    }

    static boolean awaitLine() throws Exception {
        return INPUT.readLine() != null;
    }

    /** Each of the jobs runs so many times on a thread of its own. They give how long they waited. */
    static void play(String name, int rounds, List<Callable<Long>> jobs) throws Exception {
        var players = new ArrayList<FutureTask<Long>>();
        for (var job : jobs) {
            var player = new FutureTask<>(() -> {
                long waited = 0;
                for (int round = 0; round < rounds; round++) {
                    waited += job.call();
                    Thread.sleep(1);
                }
                return waited;
            });
            new Thread(player, "customer-of-the-caf\u00e9-" + players.size()).start();
            players.add(player);
        }
        for (var player : players) {
            note(name, player.get());
        }
    }

    /** They get a little work all the time. */
    private static void startIdlePools() throws Exception {
        var pools = List.of(Executors.newFixedThreadPool(4), Executors.newCachedThreadPool(), new ForkJoinPool(2));
        Executors.newScheduledThreadPool(2).scheduleAtFixedRate(
                () -> pools.forEach(pool -> pool.execute(() -> {})),
                0, 20, TimeUnit.MILLISECONDS);
        Thread.sleep(200);
    }

    public static void main(String[] arguments) throws Exception {
        startIdlePools();
        if (arguments[0].equals("stuck")) {
            Scenes.getStuck();
        }
        System.out.println("ready");
        while (awaitLine()) {
            TRUTH.clear();
            Scenes.class.getDeclaredMethod(arguments[0]).invoke(null);
            var figures = TRUTH.entrySet().stream().map(it -> "\"" + it.getKey() + "\": " + it.getValue());
            System.out.println(figures.collect(Collectors.joining(", ", "{", "}")));
        }
        System.exit(0);
    }
}
