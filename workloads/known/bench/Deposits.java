// SPDX-License-Identifier: MIT OR Apache-2.0

import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.SQLException;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadLocalRandom;

/** Usage: Deposits PORT SECONDS. Clients of an H2 server on a loopback port update one row after another. */
public final class Deposits {
    private static final int CLIENTS = 16;
    private static final int ACCOUNTS = 1000;

    private Deposits() {}

    private static Connection connect(String port) throws SQLException {
        return DriverManager.getConnection("jdbc:h2:tcp://127.0.0.1:" + port + "/mem:bank;DB_CLOSE_DELAY=-1");
    }

    private static long deposit(String port, long end) throws SQLException {
        long deposits = 0;
        try (var connection = connect(port);
             var update = connection.prepareStatement("UPDATE accounts SET balance = balance + 1 WHERE id = ?")) {
            while (System.nanoTime() < end) {
                update.setInt(1, 1 + ThreadLocalRandom.current().nextInt(ACCOUNTS));
                deposits += update.executeUpdate();
            }
        }
        return deposits;
    }

    public static void main(String[] arguments) throws Exception {
        try (var connection = connect(arguments[0]); var create = connection.createStatement()) {
            create.execute("CREATE TABLE IF NOT EXISTS accounts (id INT PRIMARY KEY, balance INT)"
                + " AS SELECT *, 0 FROM SYSTEM_RANGE(1, " + ACCOUNTS + ")");
        }
        long seconds = Long.parseLong(arguments[1]);
        long end = System.nanoTime() + seconds * 1_000_000_000L;
        Callable<Long> client = () -> deposit(arguments[0], end);
        var threads = Executors.newCachedThreadPool();
        long deposits = 0;
        for (var done : threads.invokeAll(Collections.nCopies(CLIENTS, client))) {
            deposits += done.get();
        }
        threads.shutdown();
        System.out.println("{\"ops_per_s\": " + deposits / seconds + "}");
    }
}
