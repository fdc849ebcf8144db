"""A web application that never waits for a mail server: a sign-up queues its e-mails, and returns."""

import argparse
import re
from email.utils import make_msgid
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

from weir_http import Queue, Refused, Unavailable

LONGEST_FORM = 4096


def mail(to: str, subject: str, text: str) -> dict[str, str]:
    # The id is made here, so that a job which runs twice sends the same message twice.
    return {"id": make_msgid(domain="shop.example"), "to": to, "subject": subject, "text": text}


def make_handler(queue: Queue, remind_after: str) -> type[BaseHTTPRequestHandler]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            address = self.read_form().get("email", [""])[0].strip()
            if self.path != "/signup":
                self.answer(HTTPStatus.NOT_FOUND, "POST to /signup")
            elif not re.fullmatch(r"[\w.+'-]+@[\w.-]+", address, re.ASCII):
                self.answer(HTTPStatus.BAD_REQUEST, "send a form with email=NAME@DOMAIN")
            else:
                self.sign_up(address)

        def read_form(self) -> dict[str, list[str]]:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal() or int(length) > LONGEST_FORM:
                return {}
            return parse_qs(self.rfile.read(int(length)).decode(errors="replace"))

        def sign_up(self, address: str) -> None:
            try:
                queue.publish(mail(address, "Welcome", "Thank you for signing up."))
                queue.publish(mail(address, "Reminder", "Your basket is still empty."), delay=remind_after)
            except (Refused, Unavailable) as error:
                self.log_error("cannot queue the mail: %s", error)
                self.answer(HTTPStatus.SERVICE_UNAVAILABLE, "please try again later")
            else:
                self.answer(HTTPStatus.ACCEPTED, "your mail is on its way")

        def answer(self, status: HTTPStatus, text: str) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "text/plain")
            self.end_headers()
            self.wfile.write(f"{text}\n".encode())

    return Handler


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--weir", required=True, metavar="URL", help="the broker's HTTP listener")
    parser.add_argument("--port", type=int, default=8000, help="to listen on, on loopback")
    parser.add_argument("--remind-after", default="3d", metavar="DELAY")
    args = parser.parse_args()
    server = ThreadingHTTPServer(("127.0.0.1", args.port), make_handler(Queue(args.weir, "mail"), args.remind_after))
    print(f"listening on 127.0.0.1:{server.server_port}", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
