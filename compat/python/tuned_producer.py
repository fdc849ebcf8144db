"""A confluent-kafka producer, as ../driver_test.go describes, with settings of the test's choice.

Its arguments are ADDRESS TOPIC [SETTING=VALUE...].
"""

import sys

import confluent_kafka


def check(error: confluent_kafka.KafkaError | None, _: confluent_kafka.Message) -> None:
    """Stop at a record that was not delivered."""
    if error:
        raise confluent_kafka.KafkaException(error)


def produce(address: str, topic: str, *settings: str) -> None:
    """Send each line of stdin."""
    chosen = dict(setting.split("=", 1) for setting in settings)
    producer = confluent_kafka.Producer({"bootstrap.servers": address, **chosen})
    producer.list_topics(topic)
    for line in sys.stdin:
        key, _, value = line.strip().partition(":")
        if key:
            producer.produce(topic, value, key, on_delivery=check)
        else:
            producer.flush()


if __name__ == "__main__":
    produce(*sys.argv[1:])
