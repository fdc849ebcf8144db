"""Drives confluent-kafka's admin client, as ../admin_clients_test.go describes."""

import sys
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, TopicPartition
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    OffsetSpec,
    ResourceType,
)
from confluent_kafka.cimpl import NewPartitions, NewTopic

TOPIC = "orders"

T = TypeVar("T")


def only(futures: Mapping[Any, Future[T]]) -> T:
    """Waits for the answer to a request about one thing."""
    (future,) = futures.values()
    return future.result()


def reset(admin: AdminClient, end: OffsetSpec) -> None:
    offset = only(admin.list_offsets({TopicPartition(TOPIC, 0): end})).offset
    move = ConsumerGroupTopicPartitions("billing", [TopicPartition(TOPIC, 0, offset)])
    for partition in only(admin.alter_consumer_group_offsets([move])).topic_partitions:
        if partition.error:
            raise KafkaException(partition.error)


def main(address: str, token: str, verb: str) -> None:
    admin = AdminClient(
        {
            "bootstrap.servers": address,
            "security.protocol": "SASL_PLAINTEXT",
            "sasl.mechanism": "PLAIN",
            "sasl.username": "weir",
            "sasl.password": token,
        }
    )
    resource = ConfigResource(ResourceType.TOPIC, TOPIC)
    match verb:
        case "create":
            config = {"retention.ms": "3600000", "message.timestamp.type": "CreateTime"}
            only(admin.create_topics([NewTopic(TOPIC, 1, config=config)]))
        case "describe":
            for name, entry in only(admin.describe_configs([resource])).items():
                print(f"{name}={entry.value}")
        case "alter":
            edit = ConfigEntry(
                "retention.ms", "7200000", incremental_operation=AlterConfigOpType.SET
            )
            resource.add_incremental_config(edit)
            only(admin.incremental_alter_configs([resource]))
        case "grow":
            only(admin.create_partitions([NewPartitions(TOPIC, 2)]))
        case "purge":
            only(admin.delete_records([TopicPartition(TOPIC, 0, 2)]))
        case "to-start":
            reset(admin, OffsetSpec.earliest())
        case "to-end":
            reset(admin, OffsetSpec.latest())
        case "delete":
            only(admin.delete_topics([TOPIC]))
        case _:
            sys.exit(f"unknown verb {verb}")


if __name__ == "__main__":
    main(*sys.argv[1:])
