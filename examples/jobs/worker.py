"""Sends the queued e-mails, one at a time. Run as many of these as you like."""

import argparse
import json
import logging
import smtplib
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from email.message import EmailMessage

from weir_http import Job, Queue, Refused, Unavailable

GROUP = "mailers"
PAUSE = 0.5  # seconds between tries to reach the broker

log = logging.getLogger("worker")


class Permanent(Exception):
    """No later attempt could succeed."""


def compose(job: Job) -> EmailMessage:
    message = EmailMessage()
    try:
        fields = json.loads(job.text or "")
        message["From"] = "hello@shop.example"
        message["To"] = fields["to"]
        message["Subject"] = fields["subject"]
        message["Message-ID"] = fields["id"]
        message.set_content(fields["text"])
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Permanent(f"the job is not an e-mail: {error!r}") from error
    return message


def send(message: EmailMessage, server: str | None) -> None:
    if server is None:
        print(message, flush=True)
        return
    try:
        with smtplib.SMTP(server, local_hostname="shop.example", timeout=120) as smtp:
            smtp.send_message(message)
    except smtplib.SMTPRecipientsRefused as error:
        # In SMTP, 4xx means "later" and 5xx means "never".
        if all(code >= 500 for code, _ in error.recipients.values()):
            raise Permanent(f"the mail server refuses the address: {error}") from error
        raise


@contextmanager
def extending(queue: Queue, job: Job, seconds: float) -> Iterator[None]:
    """Keeps a lease while its job runs. So a lease can be short, and a dead worker's job soon goes to another."""
    done = threading.Event()

    def keep() -> None:
        while not done.wait(seconds / 4):
            try:
                queue.extend(job, seconds)
            except Unavailable:
                continue
            except Refused:
                return  # the job's answer will be refused too, and that is logged

    threading.Thread(target=keep, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def answer(report: Callable[[], None]) -> None:
    """Reports an outcome until the broker has heard it. To repeat one does no harm."""
    while True:
        try:
            return report()
        except Unavailable:
            time.sleep(PAUSE)
        except Refused as error:
            if error.name != "lease_ended":
                raise
            log.warning("the lease has ended, so the job may run again")
            return


def run(queue: Queue, job: Job, server: str | None, seconds: float) -> None:
    try:
        with extending(queue, job, seconds):
            send(compose(job), server)
    except (Permanent, OSError) as error:  # smtplib's errors are OSErrors
        why, permanent = str(error), isinstance(error, Permanent)
        log.warning("attempt %d failed: %r", job.attempt, why)
        answer(lambda: queue.fail(job, why, permanent))
    else:
        answer(lambda: queue.acknowledge(job))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", required=True, metavar="URL", help="the broker's HTTP listener")
    parser.add_argument("--smtp", metavar="HOST:PORT", help="a mail server; without one, each e-mail is printed")
    parser.add_argument("--lease", type=float, default=30, metavar="SECONDS")
    args = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    queue = Queue(args.weir, "mail")
    while True:
        try:
            if job := queue.lease(GROUP, args.lease):
                run(queue, job, args.smtp, args.lease)
        except Unavailable as error:
            log.warning("%s", error)
            time.sleep(PAUSE)
        except Refused as error:
            sys.exit(f"the broker refuses this worker: {error}")


if __name__ == "__main__":
    main()
