"""Drives confluent-kafka or kafka-python, with default settings, as ../driver_test.go describes."""

import signal
import sys
import threading

import confluent_kafka
import kafka

stopping = threading.Event()


def confluent_produce(address: str, topic: str) -> None:
    """Send each line of stdin with confluent-kafka."""

    def check(error: confluent_kafka.KafkaError | None, _: confluent_kafka.Message) -> None:
        if error:
            raise confluent_kafka.KafkaException(error)

    producer = confluent_kafka.Producer({"bootstrap.servers": address})
    for line in sys.stdin:
        key, _, value = line.strip().partition(":")
        if key:
            producer.produce(topic, value, key, on_delivery=check)
        else:
            producer.flush()


def confluent_consume(address: str, topic: str, group: str) -> None:
    """Print each record that confluent-kafka receives."""
    consumer = confluent_kafka.Consumer({"bootstrap.servers": address, "group.id": group})
    consumer.subscribe([topic])
    while not stopping.is_set():
        message = consumer.poll(0.2)
        if message is None:
            continue
        if message.error():
            print(message.error(), file=sys.stderr)
        else:
            print(message.partition(), (message.value() or b"").decode(), flush=True)
    consumer.close()


def confluent_echo(source: str, target: str, codec: str, count: str) -> None:
    """Read count records of the topic named codec, and send them to target under that codec."""
    consumer = confluent_kafka.Consumer({"bootstrap.servers": source, "group.id": "echo"})
    consumer.assign([confluent_kafka.TopicPartition(codec, 0, 0)])
    producer = confluent_kafka.Producer(
        {"bootstrap.servers": target, "compression.type": codec, "enable.idempotence": True}
    )
    for message in consumer.consume(int(count), 60):
        producer.produce(
            codec,
            message.value(),
            message.key(),
            timestamp=message.timestamp()[1],
            headers=message.headers() or [],
        )
    producer.flush()
    consumer.close()


def kafka_python_produce(address: str, topic: str) -> None:
    """Send each line of stdin with kafka-python."""
    producer = kafka.KafkaProducer(bootstrap_servers=address)
    sent = []
    for line in sys.stdin:
        key, _, value = line.strip().partition(":")
        if key:
            sent.append(producer.send(topic, value.encode(), key.encode()))
        else:
            while sent:
                sent.pop().get()
    producer.close()


def kafka_python_consume(address: str, topic: str, group: str) -> None:
    """Print each record that kafka-python receives."""
    consumer = kafka.KafkaConsumer(topic, bootstrap_servers=address, group_id=group)
    while not stopping.is_set():
        for messages in consumer.poll(200).values():
            for message in messages:
                print(message.partition, message.value.decode(), flush=True)
    consumer.close()


if __name__ == "__main__":
    client, verb, *arguments = sys.argv[1:]
    if verb == "consume":
        signal.signal(signal.SIGTERM, lambda *_: stopping.set())
        {"confluent": confluent_consume, "kafka-python": kafka_python_consume}[client](*arguments)
    elif verb == "echo":
        confluent_echo(*arguments)
    else:
        {"confluent": confluent_produce, "kafka-python": kafka_python_produce}[client](*arguments)
