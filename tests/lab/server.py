"""What the lab's HTTP stand-ins share."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    @property
    def bearer(self):
        return self.headers.get("Authorization", "").removeprefix("Bearer ")

    def read_json(self):
        return json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")

    def send_json(self, status, payload):
        """A payload of None is garbage."""
        body = b"<html>Bad gateway" if payload is None else json.dumps(payload).encode()
        self.send(status, body, {"Content-Type": "application/json"})

    def send(self, status, body, headers):
        with suppress(ConnectionError):  # a cancelled or killed client
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(body)}.items():
                self.send_header(name, value)
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body)

    def log_message(self, *_):
        pass


def serve(handler, owner, host="127.0.0.1"):
    """Serve on a free port, in the calling thread's network. The handler finds `owner` on its server."""
    server = ThreadingHTTPServer((host, 0), handler)
    server.owner = owner
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    return server


def stop(server):
    server.shutdown()
    server.server_close()
