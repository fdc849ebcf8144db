"""A topic as a queue of JSON jobs, through Weir's HTTP listener."""

import json
import os
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from urllib.parse import quote, urlencode, urlsplit

LONGEST_WAIT = 60  # seconds: the broker holds no request for longer


class Refused(Exception):
    """The broker answered with an error, and the same request would get it again."""

    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


class Unavailable(Exception):
    """The broker is down, stopping or full. The request may or may not have taken effect."""


@dataclass(frozen=True)
class Job:
    lease: str
    attempt: int
    text: str | None  # None if the record's value is null, or is not UTF-8


@dataclass(frozen=True)
class Queue:
    url: str
    topic: str

    def publish(self, job: dict[str, str], delay: str | None = None) -> None:
        """Returns once the job is on the broker's disk."""
        query = {"delay": delay} if delay else {}
        self._post(f"/v1/topics/{self.topic}/records", query, json.dumps(job))

    def lease(self, group: str, seconds: float) -> Job | None:
        """Waits for a job, which is then this worker's for that long."""
        query = {"topic": self.topic, "duration": f"{seconds}s", "wait": f"{LONGEST_WAIT}s"}
        line = self._post(f"/v1/groups/{quote(group, safe='')}/leases", query)
        if not line:
            return None
        record = json.loads(line)
        return Job(record["lease"], record["attempt"], record.get("value"))

    def extend(self, job: Job, seconds: float) -> None:
        self._post(f"/v1/leases/{job.lease}/extend", {"duration": f"{seconds}s"})

    def acknowledge(self, job: Job) -> None:
        self._post(f"/v1/leases/{job.lease}/ack", {})

    def fail(self, job: Job, why: str, permanent: bool) -> None:
        self._post(f"/v1/leases/{job.lease}/fail", {"permanent": json.dumps(permanent)}, why)

    def _post(self, path: str, query: dict[str, str], body: str = "") -> bytes:
        url = urlsplit(self.url)
        connect = HTTPSConnection if url.scheme == "https" else HTTPConnection
        token = os.environ.get("WEIR_TOKEN")
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        try:
            with closing(connect(url.netloc, timeout=LONGEST_WAIT + 10)) as connection:
                connection.request("POST", f"{path}?{urlencode(query)}", body.encode(errors="replace"), headers)
                response = connection.getresponse()
                reply = response.read()
        except (OSError, HTTPException) as error:
            raise Unavailable(f"cannot reach {self.url}: {error}") from error
        if response.status < 300:
            return reply
        failure = json.loads(reply)
        if response.status >= 500 or response.status == 429:
            raise Unavailable(failure["message"])
        raise Refused(failure["error"], failure["message"])
