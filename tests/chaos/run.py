"""One chaos run: load, takeovers, faults, a quiet period, and then collecting the record."""

import contextlib
import json
import logging
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC
from random import Random

from conductor.rpc.client import connect
from tests.chaos import operators, takeover
from tests.chaos.clients import HttpClient, RpcClient
from tests.chaos.faults import FaultInjector
from tests.chaos.machines import Machines
from tests.chaos.record import OURS, Event, JournalRow, Record, Step
from tests.chaos.stage import PROBE
from tests.chaos.witness import NodeWitness, PodWitness, cordon_now_and_then, edit_nodes
from tests.testbed import wait_for
from tests.testbed.deployment_client import ApiClient

LOG = logging.getLogger(__name__)

_HTTP_CLIENTS, _RPC_CLIENTS, _FAULTS_AT_ONCE, _BURST = 10, 6, 3, 5
_TIME_TO_SETTLE = 150


class ThreadGroup(contextlib.AbstractContextManager):
    """Threads that run until the block ends. Each is given a function that says when to stop."""

    def __init__(self):
        self._threads, self._jobs, self._enough = ThreadPoolExecutor(64), [], threading.Event()

    def start(self, job, *arguments):
        self._jobs.append(self._threads.submit(job, *arguments, self._enough.is_set))

    def check(self):
        for job in self._jobs:
            if job.done():
                job.result()

    def __exit__(self, *exception):
        self._enough.set()
        self._threads.shutdown()
        self.check()


class Run:
    def __init__(self, stage, seed):
        self._stage, self._seed = stage, seed
        self.injector = FaultInjector(stage, self._random("faults"))
        self.takeovers = {way: [] for way in takeover.WAYS}

    def perform(self, commands, faults, takeovers):
        stage = self._stage
        nodes, pods, machines = (
            NodeWitness(stage.cluster, stage.bmc),
            PodWitness(stage.cluster),
            Machines(stage),
        )
        [(self._last_of_set_up,)] = stage.query("SELECT max(position) FROM journal")
        with ThreadGroup() as watching, connect(stage.transport_url, timeout=5) as conductor:
            for each in (nodes, pods, machines):
                watching.start(each.run)
            apis = [ApiClient(url, stage.system.token) for url in stage.api_urls]
            self._clients = self._hire(apis, conductor)
            self._operators = [
                kind(f"operator{number}", stage, self._random(f"operator {number}"), apis, machines, nodes)
                for number, kind in enumerate(operators.TEAM)
            ]
            with ThreadGroup() as load:
                load.start(edit_nodes, stage.cluster, stage.hosts, self._random("outsider"))
                load.start(cordon_now_and_then, stage.cluster, stage.outsiders_host, self._random("cordons"))
                for client in (*self._clients, *self._operators):
                    load.start(client.run)
                for way in takeover.WAYS * takeovers:
                    self.takeovers[way].append(takeover.measure(stage, way))
                    LOG.info("active conductor %s: served again in %.1f s", way, self.takeovers[way][-1])
                self._inject_faults(load, commands, faults)
            start = time.monotonic()
            unsettled = self._settle()
            self.seconds_to_settle = time.monotonic() - start
            idle_writes = 0 if unsettled else self._idle_writes()
        versions = nodes.versions()
        del versions[PROBE]
        return Record(
            commands=[command for client in self._clients for command in client.commands],
            journal=self._journal(),
            history=self._history(),
            inventory=self._inventory(),
            versions=versions,
            unsettled=unsettled,
            idle_writes=idle_writes,
            crashes=list(self._crashes()),
            operations=[operation for each in self._operators for operation in each.operations],
            steps=self._steps(),
            pods=pods.versions(),
            signals=machines.signals,
        )

    def _random(self, purpose):
        return Random(f"{self._seed} {purpose}")

    def _hire(self, apis, conductor):
        stage = self._stage
        kinds = [("http", HttpClient, apis)] * _HTTP_CLIENTS + [("rpc", RpcClient, conductor)] * _RPC_CLIENTS
        return [
            kind(f"{name}{number}", stage, self._random(number), way)
            for number, (name, kind, way) in enumerate(kinds)
        ]

    def _sent(self):
        return sum(len(client.commands) for client in self._clients)

    def _inject_faults(self, load, commands, faults):
        """Inject faults in bursts, spread over the commands.

        Without breaks, few commands would get through.
        """
        start, before, allowed = time.monotonic(), self._sent(), 0
        with ThreadGroup() as tormentors:
            for _ in range(_FAULTS_AT_ONCE):
                tormentors.start(self.injector.run)
            while (sent := self._sent() - before) < commands or len(self.injector.done) < faults:
                if allowed < faults and sent * faults >= allowed * commands:
                    self.injector.allow(burst := min(_BURST, faults - allowed))
                    allowed += burst
                load.check()
                tormentors.check()
                time.sleep(0.1)
        self.seconds_of_faults, self.sent_in_faults = time.monotonic() - start, self._sent() - before

    def _settle(self):
        with contextlib.suppress(TimeoutError):
            wait_for(lambda: not self._unsettled(), _TIME_TO_SETTLE)
        return self._unsettled()

    def _unsettled(self):
        stage = self._stage
        queries = {
            "command {} is pending": "SELECT id FROM journal WHERE state = 'pending'",
            "host {} is {}: {}": "SELECT hostname, sync, reason FROM hosts WHERE sync <> 'synced'",
            "the removal of {} is unfinished": "SELECT key FROM entries WHERE value IS NULL",
            "host {} is {} and {}: {}": "SELECT hostname, state, node, operation FROM hosts "
            "WHERE state <> 'unlocked' OR node <> 'Ready' OR coalesce(lock::text, 'null') <> 'null'",
            "rollout {} has not ended": "SELECT name FROM objects "
            "WHERE kind = 'rollout' AND body::json->>'ended_at' IS NULL",
        }
        return [
            *(text.format(*row) for text, query in queries.items() for row in stage.query(query)),
            *(f"{api.name} is not healthy" for api in stage.system.apis if not api.http.is_healthy()),
            *stage.unserved_topics(),
        ]

    def _idle_writes(self):
        def number(query):
            return self._stage.query(query)[0][0]

        while True:
            commands, writes = number("SELECT count(*) FROM journal"), self._stage.node_writes()
            audits = (
                f"SELECT count(*) >= 2 FROM audits WHERE id > {number('SELECT audits_started FROM header')}"
            )
            wait_for(lambda query=audits: number(query), _TIME_TO_SETTLE, "no audits ran")
            # A delayed message may still have arrived, which would justify a write.
            if number("SELECT count(*) FROM journal") == commands:
                return self._stage.node_writes() - writes
            self._settle()

    def _journal(self):
        rows = self._stage.query(
            "SELECT id, request_id, state, outcome::text, deadline FROM journal "
            f"WHERE position > {self._last_of_set_up} "
            f"AND arguments::json->>'host' IS DISTINCT FROM '{PROBE}' ORDER BY position"
        )
        return [
            JournalRow(id, request_id, state, outcome and json.loads(outcome)["revision"], _utc(deadline))
            for id, request_id, state, outcome, deadline in rows
        ]

    def _history(self):
        rows = self._stage.query(
            "SELECT request_id, revision, at, host, kind || ' ' || key, new FROM history "
            f"WHERE action IN ('assign', 'remove') AND starts_with(key, '{OURS}') ORDER BY id"
        )
        return [Event(request_id, revision, _utc(at), *rest) for request_id, revision, at, *rest in rows]

    def _steps(self):
        rows = self._stage.query(
            "SELECT request_id, action, host, key, at, note FROM history WHERE kind IS NULL ORDER BY id"
        )
        return [Step(*row) for row in rows]

    def _inventory(self):
        hosts = {host: {} for host in self._stage.hosts}
        for host, entry_key, value in self._stage.query(
            "SELECT node_name, kind || ' ' || concat_ws(':', key, nullif(effect, '')), value FROM entries "
            f"JOIN hosts ON hosts.id = host_id WHERE value IS NOT NULL AND starts_with(key, '{OURS}')"
        ):
            hosts[host][entry_key] = value
        return hosts

    def _crashes(self):
        for member in self._stage.system.members:
            if not member.running:
                yield f"{member.name} exited with {member.returncode}"
            for line in re.findall(r"^(.*)\n.*Traceback", member.log(), re.MULTILINE):
                yield f"{member.name} logged a traceback: {line}"


def _utc(moment):
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
