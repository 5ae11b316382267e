"""kube-conductor itself, as real processes.

    with Deployment(kubeconfig, transport_url=url, conductors=2, options={"audit.interval": 0}) as system:
        system.http.adopt("worker-0")
        system.active().kill()
        system.ctl("label", "assign", "worker-0", "tier=gold")

Without a `transport_url` it is one conductor-standalone. Each member is a `Process`, with `start`, `stop`,
`kill`, `pause`, `resume` and `log`, and also `ready` and `restart`.
"""

import re
import subprocess
import sys
from pathlib import Path

from conductor.store.sql import schema
from conductor.store.sql.database import Database
from tests.testbed.deployment_client import ApiClient
from tests.testbed.environment import isolated_environment
from tests.testbed.ports import free_port
from tests.testbed.process import Process
from tests.testbed.service import Service
from tests.testbed.waiting import wait_for

PROGRAMS = Path(sys.executable).parent


class Member(Process):
    """One process of a deployment. Its own `options` override the shared ones."""

    def __init__(self, deployment, name, program, options):
        self.options = dict(options)
        self._deployment, self._program = deployment, program
        self._own_file = deployment.directory / f"{name}.conf"
        files = ["--config-file", deployment.config_file, "--config-file", self._own_file]
        super().__init__(name, [PROGRAMS / program, *files], deployment.directory, env=deployment.env)

    def start(self):
        """Start the process without waiting for it. Changes to any `options` take effect here."""
        _write_options(self._deployment.config_file, self._deployment.options)
        _write_options(self._own_file, self.options)
        program = self.command.index("--config-file") - 1  # A test may have put a wrapper before it.
        self.command[program] = str(self._deployment.programs / self._program)
        self._log_start = len(self.log()) if self.log_path.exists() else 0
        return super().start()

    def restart(self):
        self.stop()
        return self.start().ready()

    def wait_for_log(self, text, timeout=60):
        """Wait for `text` to have been logged since the last start."""
        self.wait_until(lambda: text in self.log()[self._log_start :], timeout, f"did not log {text!r}")
        return self


class Conductor(Member):
    def ready(self):
        """Wait until it serves calls, as the active one or as a standby."""
        return self.wait_for_log("listening on topic conductor\n")


class Api(Member):
    """A conductor-api, or the standalone."""

    def __init__(self, deployment, name, program, options):
        self.port = free_port()
        super().__init__(deployment, name, program, {"api.bind": f"127.0.0.1:{self.port}"} | options)
        self.url = f"{'https' if deployment.ca else 'http'}://127.0.0.1:{self.port}"
        self.http = ApiClient(self.url, None, ca=deployment.ca)

    def ready(self):
        self.wait_until(self.http.is_healthy)
        if self._deployment.token_file.exists():
            self.http.token = self._deployment.token
        return self


class Deployment(Service):
    """A running kube-conductor, on SQLite by default.

    `options` are named "group.option", or just "option" for [DEFAULT]. `certificates` turns TLS on. With
    `start=False` the members are created, but the schema is not, and nothing runs.
    """

    def __init__(
        self,
        kubeconfig,
        *,
        transport_url=None,
        database_url=None,
        apis=1,
        conductors=1,
        options=None,
        certificates=None,
        env=None,
        start=True,
    ):
        self.transport_url, self.env = transport_url, env or {}
        self.programs = PROGRAMS  # Whatever starts next is taken from this directory.
        self.ca = certificates and certificates.ca
        self.options = {
            "transport_url": transport_url,
            "database.connection": database_url,
            "kubernetes.kubeconfig": kubeconfig,
            "api.tls_cert_file": certificates and certificates.server,
            "api.tls_key_file": certificates and certificates.server_key,
        } | (options or {})
        self.apis, self.conductors = [], []
        self._sizes, self._start = (apis, conductors), start

    @property
    def api(self):
        return self.apis[0]

    @property
    def conductor(self):
        return self.conductors[0]

    @property
    def members(self):
        return list(dict.fromkeys([*self.conductors, *self.apis]))

    @property
    def http(self):
        """The admin's client for the first API."""
        return self.api.http

    @property
    def token(self):
        return self.token_file.read_text().strip()

    def add_api(self, options=None):
        """Add an API and return it, without starting it."""
        return self._add(self.apis, Api(self, f"api-{len(self.apis)}", "conductor-api", options or {}))

    def add_conductor(self, options=None):
        """Add a conductor and return it, without starting it."""
        name = f"conductor-{len(self.conductors)}"
        return self._add(self.conductors, Conductor(self, name, "conductor-service", options or {}))

    def db_sync(self):
        database = Database(self.database_url)
        schema.sync(database)
        database.close()

    def start(self):
        """Start whatever is not running, and wait until commands get through and the cluster is known."""
        if self.transport_url:
            self.db_sync()
        for member in [member.start() for member in self.members if not member.running]:
            member.ready()
        if self.apis and self.conductors:
            active = self.active()
            if self.transport_url:
                active.wait_for_log("listening on topic conductor-casts")
            active.wait_until(lambda: not self.http.get("status")["cluster_error"], 60, "found no cluster")
        return self

    def stop(self):
        for member in reversed(self.members):
            member.stop()

    def active(self, *, other_than=None, timeout=60):
        """Wait for a running conductor to hold the lease, and return it."""

        def holder():
            name = self.http.get("status")["conductor"] or ""
            candidates = (each for each in self.conductors if each.running and each is not other_than)
            return next((each for each in candidates if str(each.pid) in re.findall(r"\d+", name)), None)

        return wait_for(holder, timeout, lambda: f"no conductor became active\n{self.logs()}")

    def ctl(self, *arguments, check=True, input=None, timeout=120, stderr=subprocess.PIPE):
        """Run conductorctl as the admin, and return the `CompletedProcess`."""
        access = {"CONDUCTOR_URL": self.api.url, "CONDUCTOR_TOKEN": self.token}
        access |= {"CONDUCTOR_CA_FILE": str(self.ca)} if self.ca else {}
        return self._run("conductorctl", arguments, access, check, input, timeout, stderr)

    def manage(self, *arguments, check=True, input=None, timeout=120):
        """Run conductor-manage with this deployment's configuration."""
        _write_options(self.config_file, self.options)
        arguments = ["--config-file", self.config_file, *arguments]
        return self._run("conductor-manage", arguments, {}, check, input, timeout)

    def logs(self):
        started = (member for member in self.members if member.log_path.exists())
        return "\n".join(f"--- {member.name}\n{member.log()}" for member in started)

    def _set_up(self):
        self.config_file = self.directory / "kube-conductor.conf"
        self.state_dir = self.directory / "state"
        self.state_dir.mkdir()
        self.token_file = self.state_dir / "admin.token"
        self.options["state_dir"] = self.state_dir
        self.database_url = self.options["database.connection"] or f"sqlite:///{self.state_dir}/inventory.db"
        if self.transport_url:
            for _ in range(self._sizes[0]):
                self.add_api()
            for _ in range(self._sizes[1]):
                self.add_conductor()
        else:
            self.conductors.append(self._add(self.apis, Api(self, "standalone", "conductor-standalone", {})))
        if self._start:
            self.start()

    def _add(self, members, member):
        self._cleanup.callback(member.kill)
        if isinstance(member, Api):
            self._cleanup.callback(member.http.close)
        members.append(member)
        return member

    def _run(self, program, arguments, env, check, input, timeout, stderr=subprocess.PIPE):
        command = [str(word) for word in (self.programs / program, *arguments)]
        env = isolated_environment(self.directory) | {
            name: str(value) for name, value in (self.env | env).items()
        }
        ran = subprocess.run(
            command,
            env=env,
            input=input or "",
            stdout=subprocess.PIPE,
            stderr=stderr,
            text=True,
            timeout=timeout,
        )
        if check and ran.returncode != 0:
            raise RuntimeError(f"{command} exited with {ran.returncode}:\n{ran.stdout}{ran.stderr}")
        return ran


def _write_options(path, options):
    lines = []
    for name, value in options.items():
        group, _, option = name.rpartition(".")
        if value is not None:
            lines += [f"[{group or 'DEFAULT'}]", f"{option} = {value}"]
    # Replace the file atomically, since another member may be reading it.
    path.with_suffix(".new").write_text("\n".join(lines) + "\n")
    path.with_suffix(".new").replace(path)
