import com.rabbitmq.client.AMQP;
import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.Delivery;
import com.rabbitmq.client.MessageProperties;
import com.rabbitmq.client.Recoverable;
import com.rabbitmq.client.RecoveryListener;
import com.rabbitmq.client.RpcClient;
import com.rabbitmq.client.ShutdownSignalException;
import java.io.IOException;
import java.math.BigDecimal;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.Date;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/** RabbitMQ's Java client, unchanged, against a broker on 127.0.0.1 at AMQP_PORT. */
public final class JavaClientTest {
    private static final int PATIENCE_MS = 30_000;

    private interface Scenario {
        void run(JavaClientTest test) throws Exception;
    }

    private final Connection connection;
    private final Channel channel;
    private final String queue;
    private volatile Socket socket;

    private JavaClientTest() throws Exception {
        ConnectionFactory factory = new ConnectionFactory();
        factory.setHost("127.0.0.1");
        factory.setPort(Integer.parseInt(System.getenv().getOrDefault("AMQP_PORT", "5672")));
        factory.setChannelRpcTimeout(PATIENCE_MS);
        factory.setNetworkRecoveryInterval(200);
        factory.setSocketConfigurator(opened -> {
            opened.setTcpNoDelay(true);
            socket = opened;
        });
        connection = factory.newConnection();
        channel = connection.createChannel();
        queue = channel.queueDeclare().getQueue();
    }

    public static void main(String[] arguments) throws Exception {
        run("confirmed messages arrive in order under a prefetch", JavaClientTest::confirms);
        run("headers keep their types", JavaClientTest::headers);
        run("a transaction publishes on commit only", JavaClientTest::transactions);
        run("an expired message is dead-lettered", JavaClientTest::deadLetters);
        run("RpcClient is answered through direct reply-to", JavaClientTest::remoteCalls);
        run("an error closes its channel and spares the others", JavaClientTest::channelErrors);
        run("automatic recovery restores bindings and consumers", JavaClientTest::recovery);
    }

    private static void run(String name, Scenario scenario) throws Exception {
        JavaClientTest test = new JavaClientTest();
        try {
            scenario.run(test);
            test.connection.close();
        } finally {
            test.connection.abort();
        }
        System.out.println("ok - " + name);
    }

    private void confirms() throws Exception {
        channel.confirmSelect();
        for (int n = 0; n < 2000; n++) {
            channel.basicPublish("", queue, MessageProperties.PERSISTENT_BASIC, bytes("" + n));
        }
        channel.waitForConfirmsOrDie(PATIENCE_MS);
        channel.basicQos(10);
        BlockingQueue<Delivery> deliveries = consume(queue);
        for (int n = 0; n < 2000; n++) {
            expect("" + n, text(next(deliveries).getBody()));
        }
    }

    private void headers() throws Exception {
        Map<String, Object> headers = Map.of("byte", (byte) -1, "short", (short) 2, "long", 1L << 40, "float", 0.5f,
                "decimal", new BigDecimal("1.25"), "date", new Date(1000), "list", List.of(1, Map.of("in", true)));
        channel.queueBind(queue, "amq.headers", "", Map.of("long", 1L << 40));
        channel.basicPublish("amq.headers", "", new AMQP.BasicProperties.Builder().headers(headers).build(), bytes(""));
        expect(headers, next(consume(queue)).getProperties().getHeaders());
    }

    private void transactions() throws Exception {
        channel.txSelect();
        channel.basicPublish("", queue, null, bytes("rolled back"));
        channel.txRollback();
        channel.basicPublish("", queue, null, bytes("committed"));
        expect(0L, channel.messageCount(queue));
        channel.txCommit();
        expect("committed", text(channel.basicGet(queue, true).getBody()));
    }

    private void deadLetters() throws Exception {
        Map<String, Object> arguments =
                Map.of("x-message-ttl", 20, "x-dead-letter-exchange", "", "x-dead-letter-routing-key", queue);
        String brief = channel.queueDeclare("", false, true, true, arguments).getQueue();
        channel.basicPublish("", brief, null, bytes("late"));
        List<?> deaths = (List<?>) next(consume(queue)).getProperties().getHeaders().get("x-death");
        Map<?, ?> death = (Map<?, ?>) deaths.get(0);
        expect(List.of("expired", 1L), List.of(death.get("reason").toString(), death.get("count")));
    }

    private void remoteCalls() throws Exception {
        channel.basicConsume(queue, true, (tag, request) -> {
            AMQP.BasicProperties asked = request.getProperties();
            var answer = new AMQP.BasicProperties.Builder().correlationId(asked.getCorrelationId()).build();
            channel.basicPublish("", asked.getReplyTo(), answer, bytes(text(request.getBody()) + "!"));
        }, tag -> { });
        RpcClient client = new RpcClient(connection.createChannel(), "", queue, PATIENCE_MS);
        expect("hello!", client.stringCall("hello"));
    }

    private void channelErrors() throws Exception {
        try {
            connection.createChannel().queueDeclarePassive("no such queue");
            throw new AssertionError("the queue was found");
        } catch (IOException error) {
            expect(404, ((AMQP.Channel.Close) ((ShutdownSignalException) error.getCause()).getReason()).getReplyCode());
        }
        expect(0L, channel.messageCount(queue));
    }

    private void recovery() throws Exception {
        channel.queueBind(queue, "amq.topic", "java.#");
        BlockingQueue<Delivery> deliveries = consume(queue);
        BlockingQueue<Recoverable> recovered = new LinkedBlockingQueue<>();
        ((Recoverable) connection).addRecoveryListener(new RecoveryListener() {
            @Override
            public void handleRecovery(Recoverable recoverable) {
                recovered.add(recoverable);
            }

            @Override
            public void handleRecoveryStarted(Recoverable recoverable) {
                // Only the end matters here.
            }
        });
        socket.close();
        next(recovered);
        channel.basicPublish("amq.topic", "java.again", null, bytes("again"));
        expect("again", text(next(deliveries).getBody()));
    }

    /** Acknowledges each message as it comes. */
    private BlockingQueue<Delivery> consume(String name) throws IOException {
        BlockingQueue<Delivery> deliveries = new LinkedBlockingQueue<>();
        channel.basicConsume(name, false, (tag, delivery) -> {
            channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
            deliveries.add(delivery);
        }, tag -> { });
        return deliveries;
    }

    private static <T> T next(BlockingQueue<T> waiting) throws InterruptedException {
        return Objects.requireNonNull(waiting.poll(PATIENCE_MS, TimeUnit.MILLISECONDS), "nothing came");
    }

    private static void expect(Object expected, Object found) {
        if (!expected.equals(found)) {
            throw new AssertionError("expected " + expected + ", found " + found);
        }
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    private static String text(byte[] bytes) {
        return new String(bytes, StandardCharsets.UTF_8);
    }
}
