"""Many watchers at once: they share commits, and are asked to gather their points."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from unittest.mock import Mock

import psycopg
import pytest

from tbwatch.server.pace import Pace
from tbwatch.server.room import Room
from tbwatch.telemetry.tally import Tally
from tests.sinks.test_stats_sink import OwnService
from tests.support.api import Api, batch
from tests.support.events import A, append, log, scalar, write
from tests.support.postgresql import query
from tests.support.process import wait_until

WATCHERS, STEPS = 12, 10


def test_watchers_of_two_servers_share_commits_and_each_gets_its_own_answer(serve, postgresql):
    url = postgresql.make_database()
    servers = [serve("--db", url), serve("--db", url)]

    def watch(number):
        """Two watchers send each run, to different servers. One more has lost track, and one is broken."""
        api, answers = Api(servers[number % 2].url), []
        for step in range(1, STEPS + 1):
            sent = batch([step], start=step, run=str(number // 2))
            receipt = {"watcher": str(number), "writes": 99 if number == WATCHERS else step - 1}
            broken = {"step": "?"} if number > WATCHERS else {}
            reply = api.post({"version": 1, "batches": [sent | broken], "receipt": receipt})
            answers.append((reply.status, reply.json().get("points"), reply.json().get("writes")))
        return answers

    with ThreadPoolExecutor(WATCHERS + 2) as threads:
        *sound, lost, broken = threads.map(watch, range(WATCHERS + 2))
    assert sound == [[(200, 1, step) for step in range(1, STEPS + 1)]] * WATCHERS
    assert (lost, broken) == ([(200, 0, 0)] * STEPS, [(422, None, None)] * STEPS)
    assert query(url, "SELECT run, step FROM scalars ORDER BY run, step") == [
        {"run": str(run), "step": step} for run in range(WATCHERS // 2) for step in range(1, STEPS + 1)
    ]
    (stored,) = query(url, "SELECT count(DISTINCT xmin::text) AS commits, count(*) FROM tbwatch_curve")
    assert stored["commits"] < stored["count"]


def test_only_a_busy_server_asks_to_gather_and_not_everyone_at_once():
    pace = Pace()

    def asked(second, writes):
        return sum(pace.gather_for(second + each / writes) > 0 for each in range(writes)) / writes

    assert [asked(second, 150) for second in range(10)] == [0] * 10
    shares = [asked(second, 1000) for second in range(10, 20)]
    assert (0 < shares[2] < 0.7, shares[-1]) == (True, 1)
    assert [asked(second, 150) for second in range(20, 30)][-1] == 0
    assert ([asked(second, 1000) for second in range(30, 40)][-1], asked(3600, 1)) == (1, 0)


@pytest.mark.slow
def test_a_watcher_gathers_for_a_server_that_asks_but_not_for_as_long_as_it_likes(launch, logs):
    writes = []

    def ask_to_gather(exchange):
        if exchange.steps:
            writes.append((exchange.steps, exchange.time))
        exchange.reply(200, json.dumps({"points": len(exchange.steps), "gather_for": 3600}))
        return True

    write(logs / A, log(1, 1))
    with closing(OwnService()) as service:
        service.fault = ask_to_gather
        tbwatch = launch("--interval=10ms", f"--sink=stats:{service.url}", logs)
        tbwatch.until_logged("caught_up")
        append(logs / A, scalar(2))
        tbwatch.until(lambda: len(writes) == 2)
        append(logs / A, scalar(3))
        assert tbwatch.stop().status == 0
    assert [steps for steps, _ in writes] == [[1], [2], [3]]
    assert writes[1][1] - writes[0][1] >= 2


def test_all_who_wait_for_room_get_it_at_once_in_their_order_and_one_may_leave_the_line():
    async def scenario():
        room, client, inside = Room("writes", 100, Tally("overloaded")), Mock(is_stalled=False), []

        async def hold(name, size):
            async with room.held_in_turn(client, size):
                inside.append(name)
                await asyncio.Event().wait()

        sizes = {"large": 90, "leaving": 60, **dict.fromkeys(range(30), 1)}
        tasks = {name: asyncio.create_task(hold(name, size)) for name, size in sizes.items()}
        await asyncio.sleep(0)
        assert inside == ["large"]
        for name in ("leaving", "large"):
            tasks[name].cancel()
        for _ in range(3):  # Rounds of the event loop.
            await asyncio.sleep(0)
        assert inside == ["large", *range(30)]

    asyncio.run(scenario())


def test_a_latest_value_waits_behind_no_charts(serve, postgresql):
    api = serve("--db", url := postgresql.make_database())
    api.ingest(batch([1, 2]))
    waiting = "SELECT pid FROM pg_locks WHERE NOT granted AND relation = 'tbwatch_curve'::regclass"
    with ThreadPoolExecutor(8) as threads, psycopg.connect(url) as other:
        other.execute("LOCK tbwatch_curve")
        charts = [
            threads.submit(Api(api.url).get, "series/sampled", source="logs", run="run", tag="loss")
            for _ in range(8)
        ]
        wait_until(lambda: len(query(url, waiting)) >= 2)
        assert [each["step"] for each in api.listed("latest")] == [2]
        assert not any(chart.done() for chart in charts)
    assert [chart.result()["step"] for chart in charts] == [[1, 2]] * 8
