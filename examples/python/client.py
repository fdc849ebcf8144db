"""A Weir client written from docs/protocol.md: python3 client.py HOST:PORT [VALUE...]

It produces the values to the topic "greetings", joins the group "readers", prints
what the group has not read, and commits. It is a group's only member, and is done
within one session timeout, so it sends no heartbeats and releases nothing.
"""

import io
import os
import socket
import struct
import sys
from collections.abc import Iterator

HELLO, METADATA, PRODUCE, FETCH, JOIN, COMMIT = 1, 2, 3, 4, 6, 8
REPLY, ERROR = 0x80, 0x81
FRAME = struct.Struct(">IBI")  # length, type, correlation
BATCH = struct.Struct(">IQqQIIH")  # length, offset, time, producer, sequence, count, flags
TOPIC, GROUP = b"greetings", b"readers"


def uint(n: int) -> bytes:
    return bytes([n]) if n < 0x80 else bytes([n & 0x7F | 0x80]) + uint(n >> 7)


def fields(*values: int | bytes) -> bytes:
    """Encodes numbers as `uint` and the rest as `bytes`."""
    return b"".join(uint(v) if isinstance(v, int) else uint(len(v)) + v for v in values)


def crc32c(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return (crc ^ 0xFFFFFFFF).to_bytes(4, "big")


class Body(io.BytesIO):
    def uint(self) -> int:
        byte = self.read(1)[0]
        return byte if byte < 0x80 else byte & 0x7F | self.uint() << 7

    def blob(self) -> bytes:
        return self.read(self.uint())

    def check(self) -> None:
        if code := self.uint():
            sys.exit(f"error {code}, class {self.uint()}: {self.blob().decode()}")


class Connection:
    def __init__(self, address: str) -> None:
        host, _, port = address.rpartition(":")
        self.sock = socket.create_connection((host.strip("[]"), int(port)), timeout=30)
        self.stream = self.sock.makefile("rb")
        self.correlation = 0
        next(self.ask(HELLO, fields(b"WEIR", 1, 1, b"", b"python")))

    def read(self, n: int) -> bytes:
        if len(data := self.stream.read(n)) < n:
            sys.exit("the broker closed the connection")
        return data

    def ask(self, request: int, body: bytes) -> Iterator[Body]:
        """Yields each Part, and then the Reply."""
        self.correlation += 1
        self.sock.sendall(FRAME.pack(len(body), request, self.correlation) + body)
        while True:
            length, kind, correlation = FRAME.unpack(self.read(FRAME.size))
            answer = Body(self.read(length))
            if kind == ERROR:
                answer.check()
            if correlation == self.correlation:  # else a later assignment
                yield answer
                if kind == REPLY:
                    return


def produce(conn: Connection, values: list[bytes]) -> None:
    topic = next(conn.ask(METADATA, fields(1, TOPIC, True, 0)))
    topic.uint(), topic.blob()  # one entry, and its name
    topic.check()
    if values:
        payload = b"".join(uint(len(v) + 16) + v for v in values)
        batch = BATCH.pack(4 + BATCH.size + len(payload), 0, 0, 0, 0, len(values), 0) + payload
        reply = next(conn.ask(PRODUCE, uint(1) + topic.read(8) + fields(0, 0, crc32c(batch) + batch)))
        reply.uint()  # one result
        reply.check()


def read_value(batch: Body) -> bytes | None:
    if (tag := batch.uint()) >= 16:
        return batch.read(tag - 16)
    if tag & 1:
        batch.uint()  # time
    if tag & 2:
        batch.blob()  # key
    for _ in range(batch.uint() if tag & 4 else 0):
        batch.blob(), batch.read(max(batch.uint() - 1, 0))  # a header
    return batch.blob() if tag & 8 else None


def records(data: bytes) -> Iterator[tuple[int, bytes | None]]:
    while data:
        length, first, _, _, _, count, flags = BATCH.unpack_from(data, 4)
        if crc32c(data[4:length]) != data[:4]:
            sys.exit(f"bad checksum at offset {first}")
        if flags:
            sys.exit(f"a gap or an unknown flag at offset {first}")
        batch, data = Body(data[4 + BATCH.size : length]), data[length:]
        for offset in range(first, first + count):
            yield offset, read_value(batch)


def drain(conn: Connection, topic: bytes, partition: int, grant: int, offset: int) -> None:
    while True:
        request = fields(0, 1 << 16, 1 << 16, 1) + topic + fields(partition, offset, 0)
        *parts, _ = conn.ask(FETCH, request)
        if not parts:
            return
        part = parts[0]
        part.read(8), part.uint()  # topic and partition
        part.check()
        part.uint(), part.uint()  # start and end
        for at, value in records(part.blob()):
            if at >= offset:  # the first batch may begin earlier
                print(partition, at, value, flush=True)
                offset = at + 1
        reply = next(conn.ask(COMMIT, uint(1) + topic + fields(partition, grant, offset, 0)))
        reply.uint()  # one result
        reply.check()


def main(address: str, values: list[str]) -> None:
    conn = Connection(address)
    produce(conn, [os.fsencode(v) for v in values])
    for assignment in conn.ask(JOIN, fields(GROUP, 1, TOPIC, 60_000, 0, 0, 0, 0)):
        assignment.blob()  # member
        if grants := assignment.uint():  # empty while an earlier run is still a member
            break
    for _ in range(grants):
        _, topic = assignment.blob(), assignment.read(8)
        partition, grant, offset, _revoked = (assignment.uint() for _ in range(4))
        drain(conn, topic, partition, grant, offset)


if __name__ == "__main__":
    if len(sys.argv) < 2 or ":" not in sys.argv[1]:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
