"""conductor-api: stores commands, casts their ids to the conductor, and reads."""

from oslo_config import cfg

from api.exchange import Backend
from api.serving import Serving
from conductor import conf as configuration
from conductor.model.errors import Unavailable
from conductor.model.join_config import JoinConfig, JoinFormat
from conductor.program import FinalNews, Program
from conductor.rpc import broker
from conductor.rpc.caster import Caster
from conductor.rpc.client import ConductorClient
from conductor.store.database import Database
from conductor.store.desk import Desk, Envelope
from conductor.store.news import relay
from conductor.store.reads import Reads

_JOIN_TIME = 20  # for the token to be made and signed, once the command is applied


def main() -> None:
    conf, program = configuration.load("conductor-api"), Program()
    program.run(lambda: _serve(conf, program))


def _serve(conf: cfg.ConfigOpts, program: Program) -> None:
    transport = broker.configured(conf)
    database, news, caster = Database.configured(conf), FinalNews(), Caster(transport)
    reads = Reads(database, caster.broker)
    conductor = ConductorClient(transport, timeout=conf.api.command_timeout + _JOIN_TIME)

    def join_config(host: str, form: JoinFormat, envelope: Envelope) -> JoinConfig:
        if reads.status().conductor is None:
            raise Unavailable("no conductor is active, so no join token can be made; start conductor-service")
        context = {"user_name": envelope.caller.name, "request_id": envelope.caller.request_id}
        return conductor.join_config(context, host, form)

    serving = Serving(
        program, database, Backend(conf, Desk(database, conf, caster.send, news), reads, join_config)
    )
    program.spawn("caster", lambda: caster.run(probe=True))
    program.spawn("news", lambda: relay(database, news))
    program.wait()
    serving.stop(news)
