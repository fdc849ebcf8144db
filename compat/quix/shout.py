"""A stateless Quix Streams application with default settings. Its argument is ADDRESS.

It reads JSON from the topic "words", and writes each word in capitals to the topic "shouts".
"""

import sys

from quixstreams import Application


def shout(value: dict[str, str]) -> dict[str, str]:
    """Return the record with its word in capitals."""
    return {"word": value["word"].upper()}


def main(address: str) -> None:
    """Run until SIGTERM."""
    app = Application(broker_address=address)
    words = app.dataframe(app.topic("words"))
    words.apply(shout).to_topic(app.topic("shouts"))
    app.run()


if __name__ == "__main__":
    main(sys.argv[1])
