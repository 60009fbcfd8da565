"""As much of the Hugging Face hub as a push and a load need, on 127.0.0.1.

`python -m tests.loopback_hub` serves it until interrupted, and prints its HF_ENDPOINT.
"""

import base64
import hashlib
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

REPO = r"([^/]+/[^/]+)"


class Missing(Exception):
    pass


class LoopbackHub:
    def __init__(self):
        self.commits = {}  # repo -> {sha: {path: bytes}}, oldest first
        self.private = {}
        self.blobs = {}
        self.dropping = None  # Answers to paths with this text in them stop half way.
        self.refusal = None  # A status and headers, with which every request is answered.
        self.before_commit = None  # Called once, as a commit arrives.
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.server.hub = self
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"
        self.thread = threading.Thread(target=self.server.serve_forever, daemon=True)
        self.thread.start()

    def close(self):
        self.server.shutdown()
        self.server.server_close()

    def add_commit(self, repo, files):
        history = self.commits.setdefault(repo, {})
        sha = hashlib.sha1(f"{repo}{len(history)}".encode()).hexdigest()
        history[sha] = files
        return sha

    def snapshot(self, repo, revision="main"):
        if repo not in self.commits:
            raise Missing("RepoNotFound")
        history = self.commits[repo]
        sha = list(history)[-1] if revision == "main" else revision
        if sha not in history:
            raise Missing("RevisionNotFound")
        return sha, history[sha]

    def reply(self, path, body):
        """The status, the JSON or bytes, and the headers."""
        if path == "/api/repos/create":
            request = json.loads(body)
            repo = f"{request['organization']}/{request['name']}"
            status = 409 if repo in self.commits else 200
            if status == 200:
                self.private[repo] = request.get("visibility") == "private" or request.get(
                    "private"
                )
                self.add_commit(repo, {})
            return status, {"url": f"{self.endpoint}/{repo}"}, {}
        if path == "/api/validate-yaml":
            return 200, {}, {}
        if re.fullmatch(f"/api/models/{REPO}/preupload/main", path):
            names = [file["path"] for file in json.loads(body)["files"]]
            modes = ["lfs" if name.endswith(".safetensors") else "regular" for name in names]
            files = [
                {"path": name, "uploadMode": mode, "shouldIgnore": False}
                for name, mode in zip(names, modes, strict=True)
            ]
            return 200, {"files": files}, {}
        if path.endswith(".git/info/lfs/objects/batch"):
            objects = [
                blob | {"actions": {"upload": {"href": f"{self.endpoint}/blobs/{blob['oid']}"}}}
                for blob in json.loads(body)["objects"]
            ]
            return 200, {"objects": objects}, {}
        if path.startswith("/blobs/"):
            self.blobs[path.removeprefix("/blobs/")] = body
            return 200, {}, {}
        if match := re.fullmatch(f"/api/models/{REPO}/commit/main", path):
            interruption, self.before_commit = self.before_commit, None
            if interruption:
                interruption()
            parent = json.loads(body.splitlines()[0])["value"].get("parentCommit")
            if parent not in (None, self.snapshot(match[1])[0]):
                return 412, {"error": "A commit has happened since."}, {}
            sha = self.add_commit(match[1], self._committed(match[1], body))
            url = f"{self.endpoint}/{match[1]}/commit/{sha}"
            return 200, {"commitUrl": url, "commitOid": sha}, {}
        if match := re.fullmatch(f"/api/models/{REPO}/revision/(.+)", path):
            sha, files = self.snapshot(*match.groups())
            info = {"id": match[1], "sha": sha, "private": bool(self.private.get(match[1]))}
            return 200, info | {"siblings": [{"rfilename": name} for name in files]}, {}
        if match := re.fullmatch(f"/{REPO}/resolve/([^/]+)/(.+)", path):
            sha, files = self.snapshot(match[1], match[2])
            if match[3] in files:
                etag = hashlib.sha256(files[match[3]]).hexdigest()
                return 200, files[match[3]], {"X-Repo-Commit": sha, "ETag": f'"{etag}"'}
        raise Missing("EntryNotFound")

    def _committed(self, repo, body):
        files = dict(self.snapshot(repo)[1])
        for line in map(json.loads, body.splitlines()):
            value = line["value"]
            if line["key"] == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif line["key"] == "lfsFile":
                files[value["path"]] = self.blobs[value["oid"]]
            elif line["key"] == "deletedFile":
                del files[value["path"]]
        return files


class Handler(BaseHTTPRequestHandler):
    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            status, content, headers = self.server.hub.reply(
                unquote(urlsplit(self.path).path), body
            )
        except Missing as error:
            status, content, headers = 404, {}, {"X-Error-Code": str(error)}
        hub = self.server.hub
        hidden = any(f"/{repo}/" in self.path for repo, private in hub.private.items() if private)
        if hidden and "Authorization" not in self.headers:
            status, content, headers = 401, {}, {"X-Error-Code": "RepoNotFound"}
        if hub.refusal:
            (status, headers), content = hub.refusal, {}
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            dropped = hub.dropping and hub.dropping in self.path
            self.wfile.write(content[: len(content) // 2] if dropped else content)

    do_GET = do_HEAD = do_POST = do_PUT = respond

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    hub = LoopbackHub()
    print(hub.endpoint, flush=True)
    hub.thread.join()
