"""Copy a topic, and its groups' positions, between two brokers that speak Kafka's protocol.

Each record keeps its partition, order, key, value, headers and time. Offsets start again from 0,
so each group's position is moved to the same record at its new offset.
"""

import argparse
import sys
import time
from functools import partial
from typing import Any

from confluent_kafka import (
    OFFSET_BEGINNING,
    Consumer,
    KafkaError,
    KafkaException,
    Message,
    Producer,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient
from confluent_kafka.cimpl import NewTopic

TIMEOUT = 60  # seconds without an answer from a broker

Settings = dict[str, Any]


def count_partitions(settings: Settings, topic: str) -> int:
    """Return 0 if there is no such topic. Asking for all topics makes none by accident."""
    found = AdminClient(settings).list_topics(timeout=TIMEOUT).topics.get(topic)
    return len(found.partitions) if found else 0


def prepare(target: Settings, topic: str, partitions: int) -> None:
    """Make the topic, or check that the one that is there is empty and of the same shape."""
    present = count_partitions(target, topic)
    if not present:
        admin = AdminClient(target)
        admin.create_topics([NewTopic(topic, partitions)])[topic].result(TIMEOUT)
        return
    if present != partitions:
        sys.exit(f"{topic} has {present} partitions at the target, not {partitions}: delete it")
    consumer = Consumer({**target, "group.id": "copy_topic"})
    for partition in range(partitions):
        if consumer.get_watermark_offsets(TopicPartition(topic, partition), TIMEOUT)[1] > 0:
            sys.exit(f"{topic} already has records at the target: delete it there first")


def positions(source: Settings, group: str, topic: str, partitions: int) -> dict[int, int]:
    """Return the group's commit in each partition that has one."""
    consumer = Consumer({**source, "group.id": group})
    commits = consumer.committed([TopicPartition(topic, p) for p in range(partitions)], TIMEOUT)
    found = {c.partition: c.offset for c in commits if c.offset >= 0}
    if not found:
        sys.exit(f"group {group} has committed nothing in {topic} at the source: check its name")
    return found


def copy_partition(
    consumer: Consumer, producer: Producer, place: TopicPartition, commits: dict[str, int]
) -> tuple[int, dict[str, int]]:
    """Copy one partition. Return its count of records, and each group's commit as a new offset."""
    moved = dict.fromkeys(commits, 0)

    def delivered(readers: list[str], error: KafkaError | None, copy: Message) -> None:
        if error:
            raise KafkaException(error)
        for group in readers:
            moved[group] = (copy.offset() or 0) + 1

    count = 0
    consumer.assign([place])
    while True:
        message = consumer.poll(TIMEOUT)
        if message is None:
            sys.exit(f"the source sent nothing for {TIMEOUT} s")
        if error := message.error():
            if error.code() == KafkaError._PARTITION_EOF:
                break
            raise KafkaException(error)
        readers = [g for g, commit in commits.items() if (message.offset() or 0) < commit]
        while True:
            try:
                producer.produce(
                    place.topic,
                    message.value(),
                    message.key(),
                    place.partition,
                    timestamp=message.timestamp()[1],
                    headers=message.headers() or [],
                    on_delivery=partial(delivered, readers),
                )
                break
            except BufferError:
                producer.poll(1)
        producer.poll(0)
        count += 1
    producer.flush()
    return count, moved


def commit(target: Settings, group: str, offsets: list[TopicPartition]) -> None:
    """Set the group's position. A new Kafka broker needs a moment to find a coordinator."""
    consumer = Consumer({**target, "group.id": group})
    deadline = time.monotonic() + TIMEOUT
    while True:
        try:
            for result in consumer.commit(offsets=offsets, asynchronous=False):
                if result.error:
                    raise KafkaException(result.error)
            return
        except KafkaException as failure:
            waits = (KafkaError.NOT_COORDINATOR, KafkaError.COORDINATOR_LOAD_IN_PROGRESS)
            if failure.args[0].code() not in waits or time.monotonic() > deadline:
                raise
            time.sleep(0.2)


def copy_topic(source: Settings, target: Settings, topic: str, groups: list[str]) -> None:
    """Copy the records, and only then the positions."""
    partitions = count_partitions(source, topic)
    if not partitions:
        sys.exit(f"the source has no topic {topic}")
    old = {group: positions(source, group, topic, partitions) for group in groups}
    prepare(target, topic, partitions)
    reading: Settings = {
        "group.id": "copy_topic",
        "enable.auto.commit": False,
        "enable.partition.eof": True,
        "auto.offset.reset": "earliest",
    }
    consumer = Consumer(reading | source)
    producer = Producer({"enable.idempotence": True, **target})
    new: dict[str, list[TopicPartition]] = {group: [] for group in groups}
    for p in range(partitions):
        commits = {group: old[group][p] for group in groups if p in old[group]}
        start = TopicPartition(topic, p, OFFSET_BEGINNING)
        count, moved = copy_partition(consumer, producer, start, commits)
        print(f"partition {p}: copied {count} records")
        for group, offset in moved.items():
            new[group].append(TopicPartition(topic, p, offset))
    for group, offsets in new.items():
        commit(target, group, offsets)
        print(f"group {group}: resumes at", *(f"{o.partition}:{o.offset}" for o in offsets))


def setting(text: str) -> tuple[str, str]:
    """Parse NAME=VALUE."""
    name, value = text.split("=", 1)
    return name, value


def main() -> None:
    """Read the command line."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", help="HOST:PORT")
    parser.add_argument("target", help="HOST:PORT")
    parser.add_argument("topic")
    parser.add_argument("groups", nargs="*", metavar="group")
    for side in ("source", "target"):
        parser.add_argument(
            f"--{side}-set",
            type=setting,
            action="append",
            default=[],
            metavar="NAME=VALUE",
            help=f"a librdkafka setting for the {side}, such as security.protocol=SASL_SSL",
        )
    args = parser.parse_args()
    source = {"bootstrap.servers": args.source, "log_level": 3, **dict(args.source_set)}
    target = {"bootstrap.servers": args.target, "log_level": 3, **dict(args.target_set)}
    try:
        copy_topic(source, target, args.topic, args.groups)
    except KafkaException as failure:
        sys.exit(f"the copy is incomplete: {failure.args[0].str()}")


if __name__ == "__main__":
    main()
