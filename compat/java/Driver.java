import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Future;
import java.util.concurrent.atomic.AtomicBoolean;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Drives Kafka's Java client, with default settings, as ../driver_test.go describes. */
public final class Driver {
  private static final Duration POLL = Duration.ofMillis(200);

  private Driver() {}

  /** Runs the verb that the first argument names. */
  public static void main(String[] args) throws Exception {
    Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", args[1]));
    switch (args[0]) {
      case "produce" -> produce(settings, args[2]);
      case "consume" -> consume(settings, args[2], args[3]);
      case "echo" -> echo(settings, args[2], Integer.parseInt(args[3]));
      default -> throw new IllegalArgumentException("unknown verb " + args[0]);
    }
  }

  private static KafkaProducer<byte[], byte[]> producer(Map<String, Object> settings) {
    return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
  }

  private static KafkaConsumer<byte[], byte[]> consumer(Map<String, Object> settings) {
    return new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
  }

  private static byte[] bytes(String text) {
    return text.getBytes(StandardCharsets.UTF_8);
  }

  private static void awaitAll(List<Future<?>> sent) throws Exception {
    for (Future<?> acknowledgement : sent) {
      acknowledgement.get();
    }
    sent.clear();
  }

  private static void produce(Map<String, Object> settings, String topic) throws Exception {
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    List<Future<?>> sent = new ArrayList<>();
    try (var producer = producer(settings)) {
      for (String line = input.readLine(); line != null; line = input.readLine()) {
        String[] parts = line.split(":");
        if (line.isEmpty()) {
          awaitAll(sent);
        } else {
          sent.add(producer.send(new ProducerRecord<>(topic, bytes(parts[0]), bytes(parts[1]))));
        }
      }
    }
  }

  private static void consume(Map<String, Object> settings, String topic, String group) {
    var stopping = new AtomicBoolean();
    var closed = new CountDownLatch(1);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> stop(stopping, closed)));
    settings.put("group.id", group);
    try (var consumer = consumer(settings)) {
      consumer.subscribe(List.of(topic));
      while (!stopping.get()) {
        for (var r : consumer.poll(POLL)) {
          System.out.println(r.partition() + " " + new String(r.value(), StandardCharsets.UTF_8));
        }
      }
    } finally {
      closed.countDown();
    }
  }

  /** Turns SIGTERM into a close and status 0, and leaves any other exit as it is. */
  private static void stop(AtomicBoolean stopping, CountDownLatch closed) {
    if (closed.getCount() == 0) {
      return;
    }
    stopping.set(true);
    try {
      closed.await();
      Runtime.getRuntime().halt(0);
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Reads count records of partition 0, and sends them to TOPIC-CODEC with each codec. */
  private static void echo(Map<String, Object> settings, String topic, int count) throws Exception {
    List<ConsumerRecord<byte[], byte[]>> records = new ArrayList<>();
    try (var consumer = consumer(settings)) {
      consumer.assign(List.of(new TopicPartition(topic, 0)));
      consumer.seekToBeginning(List.of());
      while (records.size() < count) {
        consumer.poll(POLL).forEach(records::add);
      }
    }
    for (String codec : List.of("none", "gzip", "snappy", "lz4", "zstd")) {
      settings.put("compression.type", codec);
      String to = topic + "-" + codec;
      List<Future<?>> sent = new ArrayList<>();
      try (var producer = producer(settings)) {
        for (var r : records) {
          var copy = new ProducerRecord<>(to, null, r.timestamp(), r.key(), r.value(), r.headers());
          sent.add(producer.send(copy));
        }
        awaitAll(sent);
      }
    }
  }
}
