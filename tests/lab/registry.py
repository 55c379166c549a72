"""An image registry on the engine's own loopback, so that task images are really pulled, and can be pulled again.

Every name is an image: a shell and a few of this machine's tools, under a layer of ballast.
"""

import gzip
import hashlib
import io
import json
import re
import shutil
import subprocess
import tarfile
from functools import cache

from tests.lab import server

TOOLS = ["bash", "sh", "cat", "chmod", "chown", "find", "grep", "ls", "mkdir", "rm", "sleep", "tar"]
MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"


class Registry:
    def __init__(self, engine, ballast=0):
        self.pulls = []  # the name of each image whose own layer was downloaded
        self._ballast = ballast
        self._architecture = engine.docker("version", "--format", "{{.Server.Arch}}")
        self._blobs = {}
        self._owners = {}
        self._server = engine.inside(server.serve, _Handler, self)
        self.image = f"127.0.0.1:{self._server.server_port}/{{task}}:1"  # for write_tasks: one for each task

    def close(self):
        server.stop(self._server)

    def get(self, path):
        match path.strip("/").split("/"):
            case ["v2", name, "manifests", asked]:
                manifest = self._manifest(name)
                return None if asked.startswith("sha256:") and asked != _digest(manifest) else manifest
            case ["v2", _, "blobs", digest]:
                self.pulls += self._owners.get(digest, [])
                return self._blobs[digest]
        return b"{}"

    def _manifest(self, name):
        layers = [_tools(), _tar({name: bytes(self._ballast)})]
        config = {
            "os": "linux",
            "architecture": self._architecture,
            "config": {"Env": ["PATH=/bin"], "WorkingDir": "/app", "StopSignal": "SIGKILL"},
            "rootfs": {"type": "layers", "diff_ids": [_digest(layer) for layer in layers]},
        }
        stored = [self._store("image.rootfs.diff.tar.gzip", gzip.compress(layer, 1, mtime=0)) for layer in layers]
        self._owners[stored[-1]["digest"]] = [name]
        described = self._store("container.image.v1+json", json.dumps(config).encode())
        return json.dumps({"schemaVersion": 2, "mediaType": MANIFEST, "config": described, "layers": stored}).encode()

    def _store(self, kind, blob):
        self._blobs[_digest(blob)] = blob
        return {"mediaType": f"application/vnd.docker.{kind}", "size": len(blob), "digest": _digest(blob)}


def _digest(blob):
    return f"sha256:{hashlib.sha256(blob).hexdigest()}"


@cache
def _tools():
    programs = {f"bin/{tool}": shutil.which(tool) for tool in TOOLS}
    libraries = re.findall(r"(/\S+) \(0x", subprocess.check_output(["ldd", *programs.values()], text=True))
    files = {"etc/passwd": b"root:x:0:0::/:/bin/sh\n", "etc/group": b"root:x:0:\n"}
    for name, source in (programs | {library[1:]: library for library in libraries}).items():
        with open(source, "rb") as file:
            files[name] = file.read()
    return _tar(files)


def _tar(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


class _Handler(server.Handler):
    default_request_version = "HTTP/1.0"  # Docker tries TLS first, and falls back only if the refusal has a status line

    def do_GET(self):
        body = self.server.owner.get(self.path)
        if body is None:
            self.send(404, b"", {})
        else:
            self.send(200, body, {"Content-Type": MANIFEST, "Docker-Content-Digest": _digest(body)})

    do_HEAD = do_GET
