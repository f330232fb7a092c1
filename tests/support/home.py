"""A throw-away HOME, in which memem and Claude Code run as real processes with a clean environment."""

import http.client
import json
import os
import shutil
import signal
import subprocess
import sys
import uuid
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from tests.support.tools import FIXTURES, ROOT, eventually, is_alive

MADE_UP_KEY = "made-up-key-for-the-scripted-api"
HOOKS = json.loads((ROOT / "hooks" / "hooks.json").read_text())["hooks"]


class Home:
    def __init__(self, path):
        self.path = path
        self.state, self.vault, self.bin = path / ".memem", path / "obsidian-brain", path / "bin"
        self.notes = self.vault / "memem" / "memories"
        self.project = path / "shop"
        self.servers = []
        for folder in (self.bin, self.project):
            folder.mkdir(parents=True, exist_ok=True)
        system = [each for each in ("/usr/bin", "/bin") if not Path(each, "claude").exists()]
        self.env = {
            "HOME": str(path),
            "PATH": os.pathsep.join([str(self.bin), *system]),
            "MEMEM_VENV": sys.prefix,
            "MEMEM_PROGRAM_DIRS": str(self.bin),  # so that the developer's own agents are never found
            "MEMEM_SKIP_SYNC": "1",
            "MEMEM_SEMANTIC": "0",
            "MEMEM_ASSEMBLY": "local",
        }

    def add_model(self, server):
        self.env |= {"MEMEM_MODEL_URL": f"{server.url}/v1", "MEMEM_MODEL": "small"}

    def add_claude(self, cli, api):
        (self.bin / "claude").symlink_to(Path(cli).resolve())
        self.env |= {
            "ANTHROPIC_API_KEY": MADE_UP_KEY,
            "ANTHROPIC_BASE_URL": api.url,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
        }

    def add_program(self, name, script):
        (self.bin / name).unlink(missing_ok=True)
        (self.bin / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.bin / name).chmod(0o755)

    def add_samples(self):
        shutil.copytree(FIXTURES / "claude-code" / "projects", self.path / ".claude" / "projects")

    def run(self, *command, stdin="", cwd=None, timeout=180, **env):
        options = {"cwd": cwd or self.project, "env": self.env | env, "timeout": timeout, "capture_output": True}
        return subprocess.run(list(map(str, command)), input=stdin, encoding="utf-8", errors="replace", **options)

    def spawn(self, *arguments, **env):
        command = [sys.executable, ROOT / "manage.py", *arguments]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        self.servers.append(subprocess.Popen(command, env=self.env | env, cwd=self.path, encoding="utf-8", **pipes))
        return self.servers[-1]

    def memem(self, *arguments, **options):
        return self.run(sys.executable, ROOT / "manage.py", *arguments, **options)

    def json(self, *arguments, **options):
        done = self.memem(*arguments, "--json", **options)
        assert done.returncode == 0, done.stderr + done.stdout
        return json.loads(done.stdout)

    def claude(self, *arguments, **options):
        done = self.run(self.bin / "claude", *arguments, **options)
        assert done.returncode == 0, done.stderr + done.stdout
        return done.stdout

    def serve(self, **env):
        server = self.spawn("serve", "--port", "0", **env)
        eventually(lambda: self.address.get("pid") == server.pid or server.poll() is not None, 120)
        assert server.poll() is None, server.stdout.read()
        return server

    @property
    def address(self):
        try:
            return json.loads((self.state / "server.json").read_text())
        except FileNotFoundError:
            return {}

    def request(self, method, path, body=None, **headers):
        address = self.address
        headers = {"Authorization": f"Bearer {address['token']}", "Content-Type": "application/json"} | headers
        with closing(http.client.HTTPConnection("127.0.0.1", address["port"], timeout=120)) as connection:
            sent = {name: value for name, value in headers.items() if value}
            connection.request(method, path, None if body is None else json.dumps(body), sent)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def api(self, route, body=None, method=None):
        status, text = self.request(method or ("GET" if body is None else "POST"), f"/api/v1{route}", body)
        assert status == 200, text
        return json.loads(text)

    def event(self, name, **fields):
        return {"hook_event_name": name, "session_id": "session", "cwd": str(self.project), **fields}

    def run_hook(self, name, stdin, root=ROOT, **env):
        """As hooks.json runs it, its timeout included."""
        hook = HOOKS[name][0]["hooks"][0]
        env |= {"CLAUDE_PLUGIN_ROOT": str(root)}
        return self.run("/bin/sh", "-c", hook["command"], stdin=stdin, timeout=hook["timeout"], **env)

    def hook(self, name, **fields):
        done = self.run_hook(name, json.dumps(self.event(name, **fields)))
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout or "{}")

    def note(self, name, body, **front):
        file = self.notes / f"{name}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = [f"{key}: {json.dumps(value, ensure_ascii=False)}\n" for key, value in front.items()]
        file.write_text(f"---\n{''.join(lines)}---\n{body}\n" if front else body, "utf-8")
        return file

    def transcript(self, *turns, id=None, cwd=None, day=None):
        """The turns alternate between the user and Claude. With the id of an earlier one, they are appended."""
        if day:
            self.installed_before(day)
        file = self.path / ".claude" / "projects" / "-shop" / f"{id or uuid.uuid4()}.jsonl"
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("a", encoding="utf-8") as opened:
            for number, text in enumerate(turns):
                role = ("user", "assistant")[number % 2]
                record = {"type": role, "uuid": str(uuid.uuid4()), "message": {"content": text}, "gitBranch": "main"}
                time = f"{day}T12:00:00Z" if day else datetime.now(UTC).isoformat()
                opened.write(json.dumps(record | {"cwd": str(cwd or self.project), "timestamp": time}) + "\n")
        return file

    def installed_before(self, day):
        """Dialogue from before the installation is history, which is not mined unasked."""
        file = self.state / "miner.json"
        if file.exists():
            record = json.loads(file.read_text())
            record["installed_at"] = min(record["installed_at"], datetime.fromisoformat(f"{day}T00:00Z").timestamp())
            file.write_text(json.dumps(record))

    def repository(self, name, remote=""):
        folder = self.path / name
        folder.mkdir(parents=True, exist_ok=True)
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
        commands = [["init", "-q"], [*identity, "commit", "-q", "--allow-empty", "-m", "Start"]]
        for command in commands + [["remote", "add", "origin", remote]] * bool(remote):
            self.run("git", *command, cwd=folder).check_returncode()
        return folder

    def files_holding(self, text):
        """Among all that memem writes."""
        files = [file for folder in (self.state, self.vault) for file in folder.rglob("*") if file.is_file()]
        found = []
        for file in files:
            with suppress(FileNotFoundError):  # a running server's temporary file
                found += [file.name] if text.encode() in file.read_bytes() else []
        return found

    def processes(self):
        """Every process that was started in this HOME, on Linux."""
        found = []
        for file in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                if os.fsencode(f"HOME={self.path}") in file.read_bytes().split(b"\0"):
                    found.append(int(file.parent.name))
        return [pid for pid in found if pid != os.getpid()]

    def close(self):
        started = {*self.processes(), *(each.pid for each in self.servers if each.poll() is None)}
        if not Path("/proc").exists() and self.address:
            self.memem("stop")
        for pid in filter(is_alive, started):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        for server in self.servers:
            server.communicate()


def context_of(output):
    return output.get("hookSpecificOutput", {}).get("additionalContext", "")
