"""Deleting again the join tokens that a restored etcd has brought back."""

import asyncio
import functools
from datetime import datetime

from conductor.engine.runtime.context import Context
from conductor.engine.runtime.jobs import Jobs
from conductor.model.lifecycle import join
from conductor.model.objects import StoredObject


class RevokedToken(StoredObject, frozen=True, kw_only=True):
    """A deleted join token, under its id. We may not list Secrets, so only this can find it again."""

    kind = "revoked token"

    owner: str
    expires_at: datetime


class RevokedTokens:
    """Looks for each revoked token whenever the cluster has been out of reach, as it is during a restore."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._objects = context.inventory.objects
        self._jobs: Jobs[str] = Jobs(context, self._reconcile)
        self._was_blocked = True
        self._objects.subscribe(RevokedToken, self._reconcile)
        context.inventory.meta_changed.subscribe(self._reconcile_meta)

    def _reconcile_meta(self, _: None) -> None:
        if self._was_blocked != bool(self._context.writes_blocked):
            self._was_blocked = not self._was_blocked
            for token_id in self._objects.of(RevokedToken):
                self._reconcile(token_id, may_be_back=True)

    def _reconcile(self, token_id: str, *, may_be_back: bool = False) -> None:
        revoked = self._objects.of(RevokedToken).get(token_id)
        if revoked is None or self._context.writes_blocked:
            self._jobs.cancel(token_id)
        else:
            work = functools.partial(self._until_expired, revoked, may_be_back)
            self._jobs.run(token_id, f"looking for the revoked join token {token_id}", work)

    async def _until_expired(self, revoked: RevokedToken, may_be_back: bool) -> None:
        context = self._context
        if may_be_back and context.now() < revoked.expires_at:
            await delete_token(context, revoked.name, revoked.owner)
        await asyncio.sleep((revoked.expires_at - context.now()).total_seconds())
        self._objects.delete(RevokedToken, revoked.name)


async def delete_token(context: Context, token_id: str, owner: str) -> None:
    token = await context.send(join.GetToken(token_id))
    if token and token.owner == owner:
        await context.send(join.DeleteToken(token))
