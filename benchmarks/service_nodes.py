"""Simulated nodes, for `service.py`. Each has a run of its own, and connects anew for each batch."""

import asyncio
import json
import random
import time
from datetime import UTC, datetime
from urllib.parse import urlsplit

from service_history import LIBRARIES, stack

from leakledger_core.events import Usage
from support.samples import site

SITES = 200
SAMPLES_A_SECOND = 20
_HOLDING = 50
_GROWING_ONE_IN = 10

_chance = random.Random(1)
_IDS = [f"{_chance.getrandbits(80):020x}" for _ in range(SITES)]
_SITES = ",".join(
    site(id, fingerprint=id, library=LIBRARIES[n % 10], stack=stack(id)).model_dump_json(exclude_none=True)
    for n, id in enumerate(_IDS)
)


def _state() -> tuple[str, str]:
    """The usage and the verdicts of a checkpoint, as JSON. Every number differs from the last's."""
    usage, verdicts = [], []
    for n, id in enumerate(_IDS):
        blocks, calls = _chance.randrange(1, 99) * (n < _HOLDING), _chance.randrange(100, 10**6)
        live = blocks * _chance.randrange(1, 2**14) * 512
        counters = {"allocations": calls, "frees": calls - blocks, "allocated_bytes": calls * 2**16}
        counters |= {"live_bytes": live, "peak_bytes": live + 2**20, "bytes_at_peak": live}
        lifetimes = [_chance.randrange(calls) * (2 < bucket < 6) for bucket in range(10)]
        usage.append(Usage(site=id, lifetimes=lifetimes, **counters).model_dump_json(exclude_none=True))
        if blocks:
            verdicts.append(json.dumps({"site": id, "kind": "live", "bytes": live, "blocks": blocks}))
    return ",".join(usage), ",".join(verdicts)


_STATES = [_state() for _ in range(17)]


class Node:
    def __init__(self, number: int, url: str, token: str) -> None:
        self._run, self._number, self._url, self._token = f"live{number}", number, urlsplit(url), token
        self.checkpoints = 0
        self.batches = 0

    async def connect(self) -> None:
        self._reader, self._writer = await asyncio.open_connection(self._url.hostname, self._url.port)

    def close(self) -> None:
        self._writer.close()

    async def start(self) -> None:
        start = {"type": "run_start", "time": _now(), "source": "run", "host": f"node{self._number}"}
        start["labels"] = {"workload": f"train{self._number // 8}", "job": f"job{self._number // 8}"}
        await self._post(f"{json.dumps(start)},{_SITES}")

    async def checkpoint(self, processes: int) -> None:
        await self._post(",".join(map(self._checkpoint, range(processes))))
        self.checkpoints += processes

    def _checkpoint(self, process: int) -> str:
        usage, verdicts = _STATES[(self._number + self.batches + process) % len(_STATES)]
        if self._number % _GROWING_ONE_IN == 0:
            growth = {"bytes_per_second": 1e5, "blocks_per_second": 1, "seconds": self.batches * 10}
            leak = {"site": _IDS[-1], "kind": "possible", "reason": "growth", "growth": growth}
            verdicts += "," + json.dumps(leak | {"bytes": self.batches * 2**20, "blocks": self.batches})
        head = f'"type":"checkpoint","process":"p{process}","number":{self.batches},"time":"{_now()}"'
        return f'{{{head},"usage":[{usage}],"verdicts":[{verdicts}]}}'

    async def _post(self, events: str) -> None:
        """By hand, since an HTTP library would take a large share of the two cores."""
        body = f'{{"run":"{self._run}","sender":"a","sequence":{self.batches},"events":[{events}]}}'
        head = f"Host: x\r\nAuthorization: Bearer {self._token}\r\nContent-Length: {len(body)}"
        self._writer.write(f"POST /api/v1/events HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        answer = (await self._reader.readuntil(b"\r\n\r\n")).decode()
        length = int(answer.partition("content-length: ")[2].split()[0])
        receipt = await self._reader.readexactly(length)
        assert answer.startswith("HTTP/1.1 200"), (answer, receipt)
        assert not json.loads(receipt)["repeated"]
        self.batches += 1


def _now() -> str:
    return datetime.now(UTC).isoformat()


async def start_all(nodes: list[Node]) -> None:
    async def some(part: list[Node]) -> None:
        for node in part:
            await node.connect()
            await node.start()
            node.close()

    await asyncio.gather(*(some(nodes[offset::4]) for offset in range(4)))


async def on_schedule(nodes: list[Node], period: int, rounds: int) -> list[float]:
    """The seconds from when each batch was due until its receipt, so a service that falls behind shows."""
    began, delays = time.monotonic(), []

    async def keep(node: Node, offset: float) -> None:
        for due in (began + offset + n * period for n in range(rounds)):
            await asyncio.sleep(due - time.monotonic())
            await node.connect()
            await node.checkpoint(period * SAMPLES_A_SECOND // SITES)
            delays.append(time.monotonic() - due)
            node.close()

    await asyncio.gather(*(keep(node, n / len(nodes) * period) for n, node in enumerate(nodes)))
    return delays


async def flat_out(nodes: list[Node], processes: int, each: int) -> None:
    async def rush(node: Node) -> None:
        await node.connect()
        for _ in range(each):
            await node.checkpoint(processes)
        node.close()

    await asyncio.gather(*map(rush, nodes))
