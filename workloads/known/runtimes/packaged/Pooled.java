// SPDX-License-Identifier: MIT OR Apache-2.0

import com.zaxxer.hikari.HikariDataSource;
import java.net.UnixDomainSocketAddress;
import java.net.StandardProtocolFamily;
import java.nio.channels.ServerSocketChannel;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;

/**
 * Usage: Pooled SOCKET. Three threads accept on a socket to which nobody connects. At each line of input, six more
 * share the two connections of a HikariCP pool, and it prints how long they waited for them.
 */
public final class Pooled {
    private Pooled() {}

    private static long query(HikariDataSource pool) throws Exception {
        long waited = 0;
        for (int round = 0; round < 40; round++) {
            long start = System.nanoTime();
            try (var connection = pool.getConnection()) {
                waited += System.nanoTime() - start;
                connection.getAutoCommit();
                Thread.sleep(8);
            }
        }
        return waited;
    }

    public static void main(String[] arguments) throws Exception {
        var threads = Executors.newCachedThreadPool();
        var listener = ServerSocketChannel.open(StandardProtocolFamily.UNIX);
        listener.bind(UnixDomainSocketAddress.of(arguments[0]));
        for (int acceptor = 0; acceptor < 3; acceptor++) {
            threads.submit(listener::accept);
        }
        var pool = new HikariDataSource();
        pool.setJdbcUrl("jdbc:h2:mem:");
        pool.setMaximumPoolSize(2);
        query(pool);
        System.out.println("ready");
        while (System.in.read() >= 0) {
            long waited = 0;
            for (var client : threads.invokeAll(Collections.<Callable<Long>>nCopies(6, () -> query(pool)))) {
                waited += client.get();
            }
            System.out.println("{\"ns\": " + waited + "}");
        }
        System.exit(0);
    }
}
