"""Cloud reads for command handlers. They time out before the command does, so that its caller learns why."""

import asyncio
from collections.abc import Sequence
from typing import TypeVar

from conductor.engine.runtime.change import Change
from conductor.model.cloud.requests import CloudRequest
from conductor.model.errors import NotFound, Refused, Unavailable
from conductor.model.reasons import Reason
from conductor.model.requests import Failure

T = TypeVar("T")


def read_each(change: Change, requests: Sequence[CloudRequest[T]]) -> list[T | Failure]:
    max_wait = 0.8 * change.conf.api.command_timeout

    async def read_one(request: CloudRequest[T]) -> T | Failure:
        try:
            async with asyncio.timeout(max_wait):
                return await change.context.send(request)
        except TimeoutError:
            return Failure(f"{request.system} did not answer within {max_wait:g} s")
        except Failure as failure:
            return failure

    async def read_all() -> list[T | Failure]:
        return await asyncio.gather(*map(read_one, requests))

    return change.awaited(tuple(requests), read_all) if requests else []


def read(change: Change, request: CloudRequest[T]) -> T:
    return or_raise(read_each(change, [request])[0])


def or_raise(answer: T | Failure) -> T:
    if not isinstance(answer, Failure):
        return answer
    if answer.status == 404:
        raise NotFound(str(answer), Reason.CLOUD_RESOURCE_NOT_FOUND)
    if answer.denied:
        raise Refused(str(answer), Reason.CLOUD_REFUSED)
    raise Unavailable(f"this command needs the cloud, so nothing changed: {answer}")
