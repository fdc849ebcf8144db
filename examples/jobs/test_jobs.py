"""Runs the application, two workers and a broker as processes, with a mail server that keeps what it gets.

Everything listens on loopback. WEIR_BINARY names the weir command, if it is not on the PATH.
"""

import json
import os
import re
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
import unittest
from collections import Counter
from contextlib import closing
from email import message_from_bytes
from http.client import HTTPConnection
from pathlib import Path

HERE = Path(__file__).parent
WEIR = os.environ.get("WEIR_BINARY", "weir")
ENV = {name: value for name, value in os.environ.items() if not name.startswith("WEIR_")}
PATIENCE = 60
LEASE = 2


class MailSession(socketserver.StreamRequestHandler):
    """Just enough of SMTP. The name in an address says how it is treated."""

    def handle(self):
        self.wfile.write(b"220 mock\r\n")
        for line in self.rfile:
            reply = b"250 ok"
            if line.upper().startswith(b"RCPT"):
                reply = self.recipient(re.search(r"<(.*)@", line.decode())[1])
            elif line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                self.server.received.append(message_from_bytes(b"".join(iter(self.rfile.readline, b".\r\n"))))
            elif line.upper().startswith(b"QUIT"):
                reply = b"221 bye"
            self.wfile.write(reply + b"\r\n")

    def recipient(self, name):
        self.server.tries[name] += 1
        if name == "nobody":
            return b"550 no such user"
        if name == "full" or name == "busy" and self.server.tries[name] < 3:
            return b"451 try later"
        if name == "slow":
            self.server.go_on.wait(PATIENCE)
        return b"250 ok"


class MailQueueTest(unittest.TestCase):
    def setUp(self):
        self.dir = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.mail = self.enterContext(socketserver.ThreadingTCPServer(("127.0.0.1", 0), MailSession))
        self.mail.received, self.mail.tries, self.mail.go_on = [], Counter(), threading.Event()
        threading.Thread(target=self.mail.serve_forever, args=[0.05]).start()
        self.addCleanup(self.mail.shutdown)
        self.addCleanup(self.mail.go_on.set)

        self.http = "127.0.0.1:0"
        self.start_broker()
        self.weir("topic create mail")
        self.weir("group alter mailers --topic mail --attempts 4 --backoff 10ms,50ms --dead-letter mail.dead")
        smtp = f"127.0.0.1:{self.mail.server_address[1]}"
        for _ in range(2):
            self.start_python("worker.py", "--smtp", smtp, "--lease", str(LEASE))

    def start(self, *command):
        with tempfile.NamedTemporaryFile(dir=self.dir, delete=False) as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, env=ENV)
        self.addCleanup(process.wait)
        self.addCleanup(process.kill)
        return process, Path(log.name)

    def start_python(self, script, *args):
        return self.start(sys.executable, "-B", HERE / script, "--weir", f"http://{self.http}", *args)[1]

    def start_broker(self):
        flags = ["--data", self.dir / "data", "--listen", "127.0.0.1:0", "--metrics", "off", "--http", self.http]
        self.broker, log = self.start(WEIR, "serve", *flags)
        ready = self.eventually(lambda: re.search(r"msg=ready listen=(\S+) .* http=(\S+) ", log.read_text()))
        self.native, self.http = ready.groups()

    def weir(self, command):
        words = [WEIR, *command.split(), "-b", self.native]
        done = subprocess.run(words, check=False, env=ENV, capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr)
        return done.stdout

    def eventually(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not (result := condition()):
            if time.monotonic() > deadline:
                self.fail("it never happened:\n" + "".join(log.read_text() for log in self.dir.glob("tmp*")))
            time.sleep(0.05)
        return result

    def sign_up(self, name, remind_after="3d"):
        log = self.start_python("app.py", "--port", "0", "--remind-after", remind_after)
        address = self.eventually(lambda: re.search(r"listening on (\S+)\n", log.read_text()))[1]
        with closing(HTTPConnection(address)) as app:
            app.request("POST", "/signup", f"email={name}%40customer.example")
            self.assertEqual(app.getresponse().status, 202)

    def await_mail(self, *subjects):
        """Waits until every job so far is finished, and wants just these messages to have been sent."""
        self.eventually(lambda: len(self.mail.received) >= len(subjects))
        self.eventually(lambda: json.loads(self.weir("group pending mailers --format json")) == [])
        self.assertCountEqual([message["Subject"] for message in self.mail.received], subjects)

    def dead_letter_headers(self):
        letter = json.loads(self.eventually(lambda: self.weir("consume mail.dead -e --format json")))
        return {header["key"]: header["value"] for header in letter["headers"]}

    def test_a_busy_mail_server_is_tried_again(self):
        self.sign_up("busy")
        self.await_mail("Welcome")
        self.assertEqual(self.mail.tries["busy"], 3)

    def test_a_job_that_is_out_of_attempts_is_dead_lettered(self):
        self.sign_up("full")
        self.assertEqual(self.dead_letter_headers()["weir-attempts"], "4")
        self.assertEqual(self.mail.tries["full"], 4)

    def test_a_refused_address_is_dead_lettered_at_once(self):
        self.sign_up("nobody")
        self.assertIn("no such user", self.dead_letter_headers()["weir-error"])
        self.assertEqual(self.mail.tries["nobody"], 1)

    def test_a_reminder_comes_after_its_delay(self):
        began = time.monotonic()
        self.sign_up("ada", remind_after="2s")
        self.await_mail("Welcome", "Reminder")
        self.assertGreaterEqual(time.monotonic() - began, 2)

    def test_a_slow_job_keeps_its_lease(self):
        self.sign_up("slow")
        self.eventually(lambda: self.mail.tries["slow"])
        time.sleep(1.5 * LEASE)  # this is the job's slowness; the other worker would take it if the lease ran out
        self.mail.go_on.set()
        self.await_mail("Welcome")
        self.assertEqual(self.mail.tries["slow"], 1)

    def test_a_killed_broker_loses_nothing(self):
        self.sign_up("slow")
        self.eventually(lambda: self.mail.tries["slow"])
        self.broker.kill()
        self.broker.wait()
        self.mail.go_on.set()
        self.eventually(lambda: self.mail.received)  # sent, and the broker cannot be told
        self.start_broker()
        self.await_mail("Welcome", "Welcome")
        self.assertEqual(self.mail.received[0]["Message-ID"], self.mail.received[1]["Message-ID"])
        self.assertIn("Reminder", self.weir("topic scheduled mail --format json"))


if __name__ == "__main__":
    unittest.main()
