import com.rabbitmq.client.Address;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.Recoverable;
import com.rabbitmq.client.RecoveryListener;
import com.rabbitmq.client.ShutdownSignalException;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.ByteBuffer;
import java.util.List;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicInteger;
import java.util.concurrent.locks.LockSupport;
import java.util.function.BooleanSupplier;

/**
 * A publisher and a consumer that rely on the Java client's automatic recovery. The argument is a list of addresses.
 *
 * <p>For each line of input it waits until more messages have come through, and says so. At the end of the input it
 * checks that every confirmed message has come from each durable queue.
 */
public final class RecoveringClients {
    private static final int PATIENCE_MS = 60_000;
    private static final int BATCH = 50;
    private static final int STRIDE = 10 * BATCH;
    private static final String EXCHANGE = "orders";

    private final Set<Integer> confirmed = ConcurrentHashMap.newKeySet();
    private final Set<Integer> fromMirrored = ConcurrentHashMap.newKeySet();
    private final Set<Integer> fromQuorum = ConcurrentHashMap.newKeySet();
    /** These two queues go with their connection, so they may miss messages. They must work again, though. */
    private final Set<Integer> fromServerNamed = ConcurrentHashMap.newKeySet();
    private final Set<Integer> fromClientNamed = ConcurrentHashMap.newKeySet();
    /** Odd while the publisher's connection is being recovered. */
    private final AtomicInteger epoch = new AtomicInteger();
    private volatile boolean stopping;

    public static void main(String[] arguments) {
        Thread.setDefaultUncaughtExceptionHandler((thread, error) -> fail(error));
        try {
            new RecoveringClients().run(Address.parseAddresses(arguments[0]));
        } catch (Exception error) {
            fail(error);
        }
    }

    private void run(Address[] addresses) throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setAutomaticRecoveryEnabled(true);
        factory.setNetworkRecoveryInterval(200);
        try (Connection consumer = factory.newConnection(addresses, "consumer");
                Connection publisher = factory.newConnection(addresses, "publisher")) {
            subscribe(consumer.createChannel());
            countRecoveries((Recoverable) publisher);
            Channel channel = publisher.createChannel();
            channel.confirmSelect();
            Thread publishing = new Thread(() -> publish(channel));
            publishing.start();

            BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
            var tallies = List.of(confirmed, fromMirrored, fromQuorum, fromServerNamed, fromClientNamed);
            while (input.readLine() != null) {
                for (Set<Integer> numbers : tallies) {
                    int goal = numbers.size() + STRIDE;
                    waitUntil("more messages", () -> numbers.size() >= goal);
                }
                System.out.println("flowing");
            }
            stopping = true;
            publishing.join();
            waitUntil("every confirmed message from the mirrored queue", () -> fromMirrored.containsAll(confirmed));
            waitUntil("every confirmed message from the quorum queue", () -> fromQuorum.containsAll(confirmed));
        }
    }

    private void subscribe(Channel channel) throws IOException {
        channel.basicQos(4 * BATCH);
        channel.exchangeDeclare(EXCHANGE, "fanout", true);
        Map<String, Object> quorum = Map.of("x-queue-type", "quorum");
        consume(channel, channel.queueDeclare("ha.orders", true, false, false, null).getQueue(), fromMirrored);
        consume(channel, channel.queueDeclare("quorum.orders", true, false, false, quorum).getQueue(), fromQuorum);
        consume(channel, channel.queueDeclare().getQueue(), fromServerNamed);
        // As Spring's AnonymousQueue is declared.
        consume(channel, channel.queueDeclare("own.orders", false, true, true, null).getQueue(), fromClientNamed);
    }

    private static void consume(Channel channel, String queue, Set<Integer> received) throws IOException {
        channel.queueBind(queue, EXCHANGE, "");
        channel.basicConsume(queue, false, (tag, delivery) -> {
            int number = ByteBuffer.wrap(delivery.getBody()).getInt();
            boolean isFlagged = delivery.getEnvelope().isRedeliver();
            if (!received.add(number) && !isFlagged) {
                fail(new AssertionError(number + " came again from " + queue + " without being flagged"));
            }
            try {
                channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
            } catch (IOException | ShutdownSignalException lost) {
                // The message will come again.
            }
        }, tag -> fail(new AssertionError("the consumer of " + queue + " was cancelled")));
    }

    private void countRecoveries(Recoverable connection) {
        connection.addRecoveryListener(new RecoveryListener() {
            @Override
            public void handleRecoveryStarted(Recoverable recoverable) {
                epoch.updateAndGet(now -> now | 1);
            }

            @Override
            public void handleRecovery(Recoverable recoverable) {
                epoch.incrementAndGet();
            }
        });
    }

    /** No number is sent twice, so each duplicate is the broker's. */
    private void publish(Channel channel) {
        for (int first = 0; !stopping; first += BATCH) {
            waitUntil("the publisher's recovery", () -> epoch.get() % 2 == 0 && channel.isOpen());
            int before = epoch.get();
            // A recovered channel has forgotten what it sent, and would call that confirmed.
            if (before % 2 == 0 && sendBatch(channel, first) && epoch.get() == before) {
                for (int number = first; number < first + BATCH; number++) {
                    confirmed.add(number);
                }
            }
        }
    }

    private static boolean sendBatch(Channel channel, int first) {
        try {
            for (int number = first; number < first + BATCH; number++) {
                byte[] body = ByteBuffer.allocate(200).putInt(number).array();
                channel.basicPublish(EXCHANGE, "", MessageProperties.PERSISTENT_BASIC, body);
            }
            return channel.waitForConfirms(PATIENCE_MS);
        } catch (IOException | ShutdownSignalException lost) {
            return false;
        } catch (Exception other) {
            throw new AssertionError("no confirm on an open connection", other);
        }
    }

    private static void waitUntil(String what, BooleanSupplier holds) {
        long deadline = System.currentTimeMillis() + PATIENCE_MS;
        while (!holds.getAsBoolean()) {
            if (System.currentTimeMillis() > deadline) {
                fail(new AssertionError("gave up waiting for " + what));
            }
            LockSupport.parkNanos(10_000_000);
        }
    }

    private static void fail(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
    }
}
