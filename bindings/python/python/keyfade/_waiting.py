"""Drives a native operation to its end, on a thread or in an event loop."""

import asyncio
import select
from contextlib import closing
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    from ._native import Operation

T = TypeVar("T")


def wait(operation: "Operation[T]") -> T:
    with closing(operation):
        alarm = select.poll()
        alarm.register(operation, select.POLLIN)
        while (result := operation.poll()) is None:
            alarm.poll()
        return result


async def wait_async(operation: "Operation[T]") -> T:
    loop, woken = asyncio.get_running_loop(), asyncio.Event()
    with closing(operation):
        loop.add_reader(operation.fileno(), woken.set)
        try:
            while (result := operation.poll()) is None:
                await woken.wait()
                woken.clear()
            return result
        finally:
            loop.remove_reader(operation.fileno())
