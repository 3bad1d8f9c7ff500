"""An S3 server on loopback, with dummy keys."""

import logging
import threading
import urllib.request
import uuid

import pytest
from harness import missing


class Bucket:
    """A new bucket on the server. A request that `refuses(method, path)` picks gets a 403."""

    def __init__(self, server):
        self.server, self.name = server, uuid.uuid4().hex
        self.url = f"s3://{self.name}/logs/run.log"
        self.endpoint = f"http://127.0.0.1:{server.port}"
        self.env = {
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_ENDPOINT_URL": self.endpoint,
            "FSSPEC_S3_ENDPOINT_URL": self.endpoint,
            "AWS_CONFIG_FILE": "/dev/null",
            "AWS_SHARED_CREDENTIALS_FILE": "/dev/null",
            "no_proxy": "*",
        }
        self.request("PUT", self.name)

    def request(self, method, path, data=None):
        headers = {"Content-Type": "text/plain", "Authorization": "AWS dummy:dummy"}
        request = urllib.request.Request(f"{self.endpoint}/{path}", data, headers, method=method)
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.read().decode()

    def write(self, text):
        self.request("PUT", f"{self.name}/logs/run.log", text.encode())

    def read(self):
        return self.request("GET", f"{self.name}/logs/run.log")


@pytest.fixture(scope="module")
def s3_server():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        try:
            from moto.server import create_backend_app
            from werkzeug.serving import make_server
        except ImportError:
            missing("moto")
        s3 = create_backend_app("s3")

        def serve(request, respond):
            server.requests.append(
                (request["REQUEST_METHOD"], int(request.get("CONTENT_LENGTH") or 0))
            )
            if server.refuses(request["REQUEST_METHOD"]):
                respond("403 Forbidden", [("Content-Length", "0")])
                return []
            return s3(request, respond)

        patch.setattr(logging.getLogger("werkzeug"), "disabled", True)
        server = make_server("127.0.0.1", 0, serve, threaded=True)
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


@pytest.fixture
def bucket(s3_server):
    s3_server.requests, s3_server.refuses = [], lambda method: False
    return Bucket(s3_server)
