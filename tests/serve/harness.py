"""Starts `opdock serve` as a process, and talks to it. This needs neither opdock nor TensorFlow."""

import http.client
import json
import os
import re
import signal
import socket
import subprocess
import time
from pathlib import Path

import grpc

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("OPDOCK_BUILD_DIR", ROOT / "build"))
PATIENCE = 60  # seconds, for what should take milliseconds


def eventually(condition):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
    return value


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [it.getsockname()[1] for it in sockets]
    for it in sockets:
        it.close()
    return ports


class Server:
    """Polls quickly, and has metrics. `folder` gets its log."""

    def __init__(self, folder, *flags, waits=True):
        self.rest_port, self.grpc_port = free_ports(2)
        self.log_file = folder / f"{self.rest_port}.log"
        monitoring = folder / "monitoring.config"
        monitoring.write_text('prometheus_config { enable: true path: "/metrics" }')
        command = [
            *(BUILD / "bin/opdock", "serve", "--model_name=m"),
            *(f"--rest_api_port={self.rest_port}", f"--port={self.grpc_port}"),
            *("--file_system_poll_wait_seconds=0.05", f"--monitoring_config_file={monitoring}"),
            *flags,
        ]
        environment = {k: v for k, v in os.environ.items() if not k.startswith("OPDOCK_")}
        with self.log_file.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)
        self.channel = self.new_channel()
        if waits:
            self.await_log("serving REST")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.channel.close()
        try:
            if self.process.poll() is None:
                self.process.send_signal(signal.SIGTERM)
                assert self.process.wait(PATIENCE) == 0, self.log()
            else:
                assert self.process.returncode >= 0, self.log()
        finally:
            self.process.kill()

    def log(self):
        return self.log_file.read_text()

    def await_log(self, text):
        eventually(lambda: self.process.poll() is not None or text in self.log())
        assert text in self.log()

    def new_channel(self, credentials=None):
        options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]
        address = f"127.0.0.1:{self.grpc_port}"
        if credentials:
            return grpc.secure_channel(address, credentials, options)
        return grpc.insecure_channel(address, options)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.rest_port), PATIENCE)

    def request(self, method, path, body=None, headers=None):
        """Gives the response, which has been read into its `text`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.rest_port, timeout=PATIENCE)
        try:
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            response.text = response.read().decode()
            return response
        finally:
            connection.close()

    def get(self, path):
        response = self.request("GET", f"/v1/models/{path}")
        return response.status, json.loads(response.text)

    def post(self, path, body):
        text = body if isinstance(body, bytes) else json.dumps(body)
        response = self.request("POST", f"/v1/models/{path}", text)
        return response.status, json.loads(response.text)

    def predict(self, instances, signature="", model="m"):
        body = {"signature_name": signature, "instances": instances}
        status, reply = self.post(f"{model}:predict", body)
        assert status == 200, reply
        return reply["predictions"]

    def states(self, model="m"):
        versions = self.get(model)[1].get("model_version_status", [])
        return {int(it["version"]): (it["state"], it["status"]["error_code"]) for it in versions}

    def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        page = self.request("GET", "/metrics").text
        series = re.findall(rf"^{name}(\{{.*\}})? (\S+)$", page, re.MULTILINE)
        wanted = [f'{key}="{value}"' for key, value in labels.items()]
        return sum(float(value) for own, value in series if all(it in own for it in wanted))
