import com.rabbitmq.client.Channel;
import com.rabbitmq.client.Connection;
import com.rabbitmq.client.ConnectionFactory;
import com.rabbitmq.client.MessageProperties;
import java.nio.ByteBuffer;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/** Takes a URI and a count. Publishes with confirms while it consumes with acks, and prints the seconds that it took. */
public class JavaClient {
    private static final int BATCH = 100;

    public static void main(String[] arguments) throws Exception {
        var factory = new ConnectionFactory();
        factory.setUri(arguments[0]);
        int count = Integer.parseInt(arguments[1]);
        try (Connection publisher = factory.newConnection(); Connection consumer = factory.newConnection()) {
            Channel outgoing = publisher.createChannel();
            Channel incoming = consumer.createChannel();
            outgoing.queueDeclare("jobs", true, false, false, null);
            outgoing.confirmSelect();
            long began = System.nanoTime();
            CountDownLatch awaited = consume(incoming, count);
            publish(outgoing, count);
            if (!awaited.await(60, TimeUnit.SECONDS)) {
                throw new IllegalStateException(awaited.getCount() + " messages did not come in their turn");
            }
            incoming.close();
            if (outgoing.messageCount("jobs") != 0) {
                throw new IllegalStateException("too many messages");
            }
            System.out.println((System.nanoTime() - began) / 1e9);
        }
    }

    private static void publish(Channel channel, int count) throws Exception {
        for (int number = 0; number < count; number++) {
            byte[] body = ByteBuffer.allocate(1024).putInt(number).array();
            channel.basicPublish("", "jobs", MessageProperties.PERSISTENT_BASIC, body);
            if (number % BATCH == BATCH - 1) {
                channel.waitForConfirmsOrDie();
            }
        }
        channel.waitForConfirmsOrDie();
    }

    private static CountDownLatch consume(Channel channel, int count) throws Exception {
        var awaited = new CountDownLatch(count);
        channel.basicQos(100);
        channel.basicConsume("jobs", false, (tag, delivery) -> {
            if (ByteBuffer.wrap(delivery.getBody()).getInt() == count - awaited.getCount()) {
                channel.basicAck(delivery.getEnvelope().getDeliveryTag(), false);
                awaited.countDown();
            }
        }, tag -> {});
        return awaited;
    }
}
