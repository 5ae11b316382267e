"""conductor-service: the conductor, with its ears on the broker."""

import threading
import time
from functools import partial

from oslo_config import cfg

from conductor import conf as configuration
from conductor.engine.runner import Runner, connect_cluster
from conductor.joining import Joining
from conductor.model.views import Broker
from conductor.monitor import Monitor
from conductor.program import GRACE, FinalNews, Program
from conductor.rpc import broker, protocol
from conductor.rpc.caster import Caster
from conductor.rpc.endpoint import Calls, Casts
from conductor.rpc.listener import Listener
from conductor.rpc.notifier import Notifier
from conductor.store.database import Database
from conductor.store.desk import Desk
from conductor.store.reads import Reads

_CALL_THREADS = 64


def main() -> None:
    conf, program = configuration.load("conductor-service"), Program()
    program.run(lambda: _serve(conf, program))


def _serve(conf: cfg.ConfigOpts, program: Program) -> None:
    transport = broker.configured(conf)
    database, cluster, news = Database.configured(conf), connect_cluster(conf), FinalNews()
    runner = Runner(conf, database, cluster, news)
    caster = Caster(transport)
    active = threading.Event()

    def wake(command_id: str) -> None:
        if active.is_set():
            runner.wake()
        else:
            caster.send(command_id)

    desk = Desk(database, conf, wake, news)
    reads = Reads(database, lambda: (Broker.REACHABLE, None))  # or the question would not have come
    answers = Calls(conf, desk, reads, Joining(desk, database, cluster).config, _CALL_THREADS)
    calls = Listener(conf, transport, protocol.CALLS, answers, threads=_CALL_THREADS)
    # One thread, so that one sender's casts reach the journal in order.
    casts = Listener(conf, transport, protocol.CASTS, Casts(desk, runner.wake), threads=1)

    def on_active(is_active: bool) -> None:
        (active.set if is_active else active.clear)()
        casts.want(is_active)

    if conf.metrics.bind:
        program.spawn("metrics", Monitor(conf.metrics.bind, runner.stuck).serve_forever)
    if conf.notifications.topic:
        program.spawn("notifier", partial(Notifier(conf, database, news).run, active))
    calls.want(True)
    listeners = [program.spawn("calls", calls.run), program.spawn("casts", casts.run)]
    program.spawn("caster", caster.run)
    conductor = program.spawn("conductor", lambda: runner.run(on_active))
    program.wait()

    # The conductor goes last, so that it still decides the commands that were already taken.
    calls.close()
    casts.close()
    _join(listeners)
    news.end()
    runner.stop()
    _join([conductor, *listeners])


def _join(threads: list[threading.Thread]) -> None:
    end = time.monotonic() + GRACE
    for thread in threads:
        thread.join(max(0, end - time.monotonic()))
