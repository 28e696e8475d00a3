// SPDX-License-Identifier: MIT OR Apache-2.0

import java.util.concurrent.atomic.LongAdder;
import org.apache.log4j.FileAppender;
import org.apache.log4j.Logger;
import org.apache.log4j.PatternLayout;

/** Usage: Logging FILE PATTERN. Four threads log through Log4j 1.2, for two seconds at each line of input. */
public final class Logging {
    private static final Logger LOG = Logger.getLogger(Logging.class);
    private static final LongAdder REQUESTS = new LongAdder();

    private Logging() {}

    private static void handleRequests(long end) {
        while (System.nanoTime() < end) {
            LOG.info("order accepted");
            REQUESTS.increment();
        }
    }

    public static void main(String[] arguments) throws Exception {
        Logger.getRootLogger().addAppender(new FileAppender(new PatternLayout(arguments[1]), arguments[0]));
        System.out.println("ready");
        while (System.in.read() >= 0) {
            long end = System.nanoTime() + 2_000_000_000L;
            var threads = new Thread[4];
            for (int at = 0; at < threads.length; at++) {
                threads[at] = new Thread(() -> handleRequests(end), "handler-" + at);
                threads[at].start();
            }
            for (var thread : threads) {
                thread.join();
            }
            System.out.println(REQUESTS.sumThenReset() / 2);
        }
    }
}
