"""moto's S3 server on a loopback port, with a switch that makes requests fail."""

import logging
import os
import threading
import uuid
from contextlib import contextmanager
from unittest import mock

import boto3
from moto.server import create_backend_app
from werkzeug.serving import make_server

# With these, no client looks for credentials or a region anywhere else.
AWS_ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "testing",
    "AWS_SECRET_ACCESS_KEY": "testing",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}


class S3Server:
    def __init__(self, host, tls):
        self.requests = []  # (method, path, the client's address)
        self.faults = []  # (status, code): each answers one of the next requests
        self.last_signature = None
        self._moto = create_backend_app("s3")
        self.http = make_server(host, 0, self._answer, threaded=True, ssl_context="adhoc" if tls else None)
        self.endpoint = f"{'https' if tls else 'http'}://{host}:{self.http.port}"

    def new_bucket(self):
        name = f"sweeps-{uuid.uuid4().hex[:8]}"
        boto3.client("s3", endpoint_url=self.endpoint, verify=False).create_bucket(Bucket=name)
        return f"s3://{name}"

    def _answer(self, environ, start_response):
        self.requests.append((environ["REQUEST_METHOD"], environ["PATH_INFO"], environ["REMOTE_ADDR"]))
        self.last_signature = environ.get("HTTP_AUTHORIZATION")
        if not self.faults:
            return self._moto(environ, start_response)
        status, code = self.faults.pop(0)
        environ["wsgi.input"].read(int(environ.get("CONTENT_LENGTH") or 0))
        start_response(f"{status} {code}", [("Content-Type", "application/xml")])
        return [f"<Error><Code>{code}</Code><Message>{code}</Message></Error>".encode()]


@contextmanager
def s3_server(host="127.0.0.1", tls=False):
    """While it runs, `s3://` means this server, in this process and in those that it starts."""
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = S3Server(host, tls)
    thread = threading.Thread(target=server.http.serve_forever, daemon=True)
    thread.start()
    try:
        with mock.patch.dict(os.environ, AWS_ENVIRONMENT, AWS_ENDPOINT_URL=server.endpoint):
            yield server
    finally:
        server.http.shutdown()
        thread.join()
