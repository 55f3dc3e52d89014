"""A read-only registry over exported images, so that the kubelet pulls them as it does anywhere."""

import hashlib
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tools.cluster.programs import cache_folder

PORT = 5000
ADDRESS = f"localhost:{PORT}"
ROUTE = re.compile(r"/v2/clearance/(?P<name>[\w-]+)/(manifests/[\w.:-]+|blobs/sha256:(?P<digest>\w+))")


def folder_of(name: str) -> Path:
    return cache_folder() / "registry" / name


class _Handler(BaseHTTPRequestHandler):
    """Every tag of an image means its one exported build."""

    def do_GET(self) -> None:
        route = ROUTE.fullmatch(self.path)
        if not route or not (file := folder_of(route["name"]) / (route["digest"] or "manifest.json")).is_file():
            self.send_error(404)
            return
        digest = route["digest"] or hashlib.sha256(file.read_bytes()).hexdigest()
        self.send_response(200)
        self.send_header("Content-Length", str(file.stat().st_size))
        self.send_header("Docker-Content-Digest", f"sha256:{digest}")
        if not route["digest"]:
            self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.end_headers()
        if self.command == "GET":
            with file.open("rb") as content:
                self.connection.sendfile(content)

    do_HEAD = do_GET


def server() -> ThreadingHTTPServer:
    return ThreadingHTTPServer(("127.0.0.1", PORT), _Handler)
