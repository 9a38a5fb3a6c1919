"""A web service that gives a note's risk and its checked evidence. Copy it, and put your own access control before it.

python examples/evidence_service.py TRIAL RESULTS 8000
curl --data-binary @note.txt http://127.0.0.1:8000/
"""

import json
import sys
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import raysweep

MOST_BYTES = 1_000_000


def service(model: raysweep.Model, port: int) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        timeout = 30

        def do_POST(self) -> None:
            length = self.headers.get("Content-Length", "")
            if not length.isdecimal() or int(length) > MOST_BYTES:
                return self.reply(HTTPStatus.BAD_REQUEST, {"error": f"Send one note of up to {MOST_BYTES:,} bytes."})
            try:
                note = self.rfile.read(int(length)).decode()
                found = model.evidence(note)
            except UnicodeDecodeError:
                return self.reply(HTTPStatus.BAD_REQUEST, {"error": "Send the note as UTF-8."})
            except raysweep.InputError as error:
                return self.reply(HTTPStatus.UNPROCESSABLE_ENTITY, {"error": str(error)})
            # Spans count Python's characters, which JavaScript counts otherwise, so the passages go with them.
            passages = [(found.text or note)[start:end] for start, end in found.spans]
            return self.reply(HTTPStatus.OK, found.to_dict() | {"passages": passages})

        def reply(self, status: HTTPStatus, content: dict[str, Any]) -> None:
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(json.dumps(content).encode())

        def log_message(self, *_: Any) -> None:
            """A request that went wrong may have a note in its first line."""

    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    trial, results, port = sys.argv[1:]
    service(raysweep.load(trial, out=results), int(port)).serve_forever()
