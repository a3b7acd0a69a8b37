"""Servers on loopback for the trackers to talk to."""

import contextlib
import http.client
import os
import signal
import socket
import ssl
import subprocess
import sys
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness import OWN_GROUP, PATIENCE_SECONDS, isolated_environment, wait_until


def connect(port):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=PATIENCE_SECONDS)
    return contextlib.closing(connection)


@dataclass
class Request:
    method: str
    path: str
    headers: http.client.HTTPMessage
    body: bytes
    time: float
    client_port: int


class Server:
    """Answers with respond(request), unless fault(request) gives something else to do.

    That is a (status, headers, body), "hang up", "stall", or "lose the reply".
    """

    def __init__(self, certificate=None):
        self.requests, self.fault = [], lambda _request: None
        self.closing = threading.Event()
        owner = self

        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                assert "Transfer-Encoding" not in self.headers, "servers mishandle chunks"
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                request = Request(
                    self.command,
                    self.path,
                    self.headers,
                    body,
                    time.monotonic(),
                    self.client_address[1],
                )
                answer = owner.answer(request)
                if answer is None:
                    self.close_connection = True
                    return
                status, headers, body = answer
                self.send_response(status)
                for name, value in {"Content-Length": len(body), **headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(body)

            do_GET = do_POST = do_PUT = do_HEAD = do_DELETE = serve

            def log_message(self, *_arguments):
                pass

        self.listener = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.listener.socket = context.wrap_socket(self.listener.socket, server_side=True)
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.listener.server_port}"
        threading.Thread(target=self.listener.serve_forever, args=[0.01], daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_exception):
        self.closing.set()
        self.listener.shutdown()
        self.listener.server_close()

    def answer(self, request):
        self.requests.append(request)
        fault = self.fault(request)
        if fault == "stall":
            self.closing.wait()
        elif fault == "lose the reply":
            self.respond(request)
        return None if isinstance(fault, str) else fault or self.respond(request)

    def respond(self, _request):
        return 200, {}, b"ok"

    def fail_once_each(self, fault):
        """Each different request fails the first time that it comes."""
        seen = set()

        def first_time(request):
            key = (
                request.path,
                request.body
                if "multipart" not in request.headers.get("Content-Type", "")
                else len(request.body),
            )
            return None if key in seen else seen.add(key) or fault

        self.fault = first_time


class Proxy(Server):
    def __init__(self, port, passed_headers=()):
        super().__init__()
        self.port, self.passed_headers = port, passed_headers

    def respond(self, request):
        with connect(self.port) as upstream:
            upstream.request(request.method, request.path, request.body, dict(request.headers))
            response = upstream.getresponse()
            headers = {name: response.headers[name] for name in self.passed_headers}
            return (
                response.status,
                {name: each for name, each in headers.items() if each},
                response.read(),
            )


def unused_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def mlflow_server(folder):
    """Yields the port of a real one."""
    port = unused_port()
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(port)]
    command += ["--workers", "1", "--backend-store-uri", f"sqlite:///{folder}/mlflow.db"]
    command += ["--artifacts-destination", f"{folder}/artifacts"]
    environment = isolated_environment() | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with open(f"{folder}/server.log", "w") as log:
        server = subprocess.Popen(
            command, env=environment, cwd=folder, stdout=log, stderr=log, **OWN_GROUP
        )

    def is_up():
        assert server.poll() is None, f"see {folder}/server.log"
        with contextlib.suppress(OSError), connect(port) as client:
            # Not /health: the first use of its database is slow, and could outlast a time-out.
            client.request("GET", "/api/2.0/mlflow/experiments/get?experiment_id=0")
            return client.getresponse().status == 200

    try:
        wait_until(is_up, "MLflow is up")
        yield port
    finally:
        os.killpg(server.pid, signal.SIGKILL)
        server.wait()


@contextlib.contextmanager
def s3_server():
    """Yields the port of moto's, or of the one on loopback that STOKER_TEST_S3_PORT names."""
    if port := os.environ.get("STOKER_TEST_S3_PORT"):
        yield int(port)
        return
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", port := unused_port(), verbose=False)
    server.start()
    try:
        yield port
    finally:
        server.stop()
