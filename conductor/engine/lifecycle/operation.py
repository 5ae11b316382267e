"""Lets the deletion of an instance report sentences, until it reports conditions."""

import asyncio
from typing import Any

from conductor.engine.lifecycle.run import HostRun
from conductor.model.conditions.lifecycle import INSTANCE_NOT_DELETED, NOT_SYNCED
from conductor.model.lifecycle.steps import LifecycleStep


class Operation(HostRun):
    @property
    def reconciled(self) -> asyncio.Event:
        return self.changed

    def report(self, *lines: Any) -> None:
        if lines and isinstance(lines[0], LifecycleStep):
            template = NOT_SYNCED if lines[0] is LifecycleStep.DELETE_INSTANCE else INSTANCE_NOT_DELETED
            lines = tuple(template(why=line) for line in lines[1:])
        super().report(*lines)

    async def wait(self, *lines: Any, **options: Any) -> None:
        await super().wait(*lines, **options)
