"""A read-only image registry over an OCI layout, so that the kubelet pulls images as it does anywhere."""

import json
import re
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

ADDRESS = "localhost:5000"
ROUTE = re.compile(r"/v2/clearance/(?P<name>[\w-]+)/(?P<kind>manifests|blobs)/(?P<reference>[\w.:-]+)")


def find(layout: Path, path: str) -> Path | None:
    """The blob that a request asks for. Every tag of an image means the one build of it in the layout."""
    if not (route := ROUTE.fullmatch(path)):
        return None
    digest = route["reference"]
    if not digest.startswith("sha256:"):
        manifests = json.loads((layout / "index.json").read_text())["manifests"]
        names = {m.get("annotations", {}).get("org.opencontainers.image.ref.name"): m["digest"] for m in manifests}
        digest = names.get(route["name"], "missing")
    blob = layout / "blobs/sha256" / digest.removeprefix("sha256:")
    return blob if blob.is_file() else None


def server(layout: Path) -> ThreadingHTTPServer:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            if not (blob := find(layout, self.path)):
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", str(blob.stat().st_size))
            self.send_header("Docker-Content-Digest", f"sha256:{blob.name}")
            if "/manifests/" in self.path:
                self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
            self.end_headers()
            if self.command == "GET":
                with blob.open("rb") as content:
                    self.connection.sendfile(content)

        do_HEAD = do_GET

    host, port = ADDRESS.split(":")
    return ThreadingHTTPServer((host, int(port)), Handler)
