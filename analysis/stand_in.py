"""A server on loopback that answers as an OpenAI-compatible one does, for the benchmark and the tests.

python -m analysis.stand_in PORT COMMAND…    # serves while the command runs
"""

import json
import math
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


@dataclass
class Request:
    path: str
    headers: dict[str, str]
    body: dict[str, Any]

    @property
    def prompt(self) -> str:
        return self.body["messages"][-1]["content"] if "messages" in self.body else self.body.get("prompt", "")


@dataclass
class Response:
    body: Any
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


def completion(request: Request, log_odds: float, read: str | None = None) -> Response:
    """Of yes against no. `read` is the prompt, if it has been cut. A token is a word."""
    logs = {"yes": -math.log1p(math.exp(-log_odds)), "no": -math.log1p(math.exp(log_odds))}
    top = [{"token": token, "logprob": logs[token]} for token in sorted(logs, key=logs.__getitem__, reverse=True)]
    choice = {"message": {"role": "assistant", "content": top[0]["token"]}, "finish_reason": "stop"}
    listed = {"logprobs": {"content": [top[0] | {"top_logprobs": top}]}} if request.body.get("logprobs") else {}
    usage = {"prompt_tokens": len((request.prompt if read is None else read).split()) + 4}
    return Response({"model": request.body.get("model"), "choices": [choice | listed], "usage": usage})


def by_length(request: Request) -> Response:
    return completion(request, math.log(len(request.prompt) / 50))


@contextmanager
def serving(answer: Callable[[Request], Response], port: int = 0) -> Iterator[str]:
    """Gives its address."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
            response = answer(Request(self.path, dict(self.headers), body))
            content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
            with suppress(ConnectionError):  # the client may have given up
                self.send_response(response.status)
                for name, value in (response.headers | {"Content-Length": str(len(content))}).items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

        def do_GET(self) -> None:
            self.do_POST()

        def log_message(self, *_: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", port), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


if __name__ == "__main__":
    with serving(by_length, int(sys.argv[1])):
        sys.exit(subprocess.call(sys.argv[2:]))
