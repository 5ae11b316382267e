"""Keeping the history and the journal within their bounds."""

from datetime import timedelta

import sqlalchemy as sa

from conductor.engine.world import World
from conductor.store import history

_INTERVAL, _INTERVAL_WITH_BACKLOG = 60.0, 1.0


class Retention:
    def __init__(self, world: World) -> None:
        self._world = world
        world.inventory.also_write(self._prune)

    def _prune(self, connection: sa.Connection) -> None:
        world, options = self._world, self._world.conf.history
        more = history.prune(
            connection,
            max_events=options.max_events,
            events_before=world.now() - timedelta(days=options.max_days),
            commands_before=world.now() - timedelta(hours=options.command_hours),
        )
        world.loop.call_later(
            _INTERVAL_WITH_BACKLOG if more else _INTERVAL, world.inventory.also_write, self._prune
        )
