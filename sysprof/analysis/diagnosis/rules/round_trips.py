"""The subject asked a server very many small questions, and waited for each answer."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    heaviest,
    process_name,
    process_row,
)
from sysprof.analysis.diagnosis.places import at, has_python_frames, shortened
from sysprof.analysis.diagnosis.waits.connections import sockets_of
from sysprof.trace.view import View, looked_up

_FEWEST_TRIPS = 100
# A proxy makes a trip for each request that it gets, and cannot make fewer.
_FEWEST_TRIPS_FOR_EACH_REQUEST = 5
# Where a trip takes longer, the server's work is the cost, and not the asking.
_LONGEST_TRIP_NS = 3_000_000
_MOST_TIMES_RTT = 3
# More than this for each wait is a transfer.
_MOST_BYTES_FOR_EACH_TRIP = 16 << 10


def find(left: Charge) -> Iterator[Finding]:
    account, view = left.account, left.view
    names = view.store.frame("processes").select("process_key", "process")
    trips = account.trips.join(names.select(client="process_key", asker="process"), "client")
    trips = trips.join(names.select(server="process_key", asked="process"), "server", "left")
    # A pool has many processes at either end.
    for _, pairs in trips.sort("asker", "asked").group_by("asker", "asked", maintain_order=True):
        if pairs["trips"].sum() >= _FEWEST_TRIPS and (found := _between(left, pairs)):
            yield found
            left = left.where(~pl.col("entry").is_in(found.rows["entry"].implode()))


def _between(left: Charge, pairs: pl.DataFrame) -> Finding | None:
    account, view, trips = left.account, left.view, int(pairs["trips"].sum())
    served = account.requests.filter(pl.col("process").eq_missing(pairs["asker"][0]))["requests"].sum()
    if trips < _FEWEST_TRIPS_FOR_EACH_REQUEST * served:
        return None
    clients, servers = pairs["client"].implode(), pairs["server"].drop_nulls()
    threads = view.store.frame("threads").filter(pl.col("process_key").is_in(servers.implode()))["thread_key"]
    of_server = pl.col("server").is_in(threads.implode()) if len(servers) else pl.col("server").is_null()
    asker = looked_up(view.store.frame("identities")["process_key"], "asker_id")
    is_waiting = (asker.is_in(clients) & of_server).fill_null(False)
    waiting = Charge(account, account.rows).where(is_waiting)

    sockets = sockets_of(view.store).filter(pl.col("process_key").is_in(clients), pl.col("role") == "connected")
    sockets = sockets.filter(
        pl.col("peer_key").is_in(servers.implode()) if len(servers) else pl.col("peer_key").is_null()
    )
    traffic = view.store.scan("network_io").filter(pl.col("socket_key").is_in(sockets["socket_key"].implode()))
    sent_bytes, received_bytes = traffic.select(pl.col("sent_bytes", "received_bytes").sum()).collect().row(0)
    rtt_ns = 0 if len(servers) else sockets.select(pl.col("rtt_ns").median().fill_null(0)).item()
    is_quick = waiting.cost_ns / trips <= max(_LONGEST_TRIP_NS, _MOST_TIMES_RTT * rtt_ns)
    takes_turns = 3 * pairs["questions"].sum() >= trips or min(sent_bytes, received_bytes) >= trips
    if not (is_quick and takes_turns) or sent_bytes + received_bytes > _MOST_BYTES_FOR_EACH_TRIP * trips:
        return None

    # A trip costs the server's time, the two wake-ups and the system calls. A disk or a timer is a cause of its own.
    own = pl.col("process_key").is_in(clients)
    charge = left.where(
        is_waiting & pl.col("activity").is_in(["cpu", "cpu_queue", "network", "unknown"])
        | own & (pl.col("activity") == "cpu_queue")
        | own & (pl.col("activity") == "cpu") & (pl.col("kernel_work") == "socket")
    )
    if not charge.matters():
        return None
    who, place = (
        heaviest(view, charge.rows.with_columns(pl.coalesce("asker_id", "who_id")), "asker_id"),
        waiting.place("worker_stack_id") or waiting.place(),
    )
    # Waits this short seldom get Python frames, but the samples in the calls around them do.
    calls = charge.where(own, pl.col("activity") == "cpu")
    if place is None or has_python_frames(view.store, calls.rows):
        place = calls.place() or place
    summary = (
        f"{process_name(who)} made {trips:,} round trips to {_peer(view, pairs, sockets)}{at(place)}, "
        f"at {text.duration(charge.cost_ns / trips)} each and {charge.cost} in all; ask for many things at once, as "
        "with a batch, a pipeline or a join."
    )
    return charge.finding("round_trips", summary, place, who)


def _peer(view: View, pairs: pl.DataFrame, sockets: pl.DataFrame) -> str:
    address = sockets["remote"].drop_nulls().mode().sort().first()
    if pairs["server"][0] is None:
        return shortened(str(address)) if address else "another machine"
    server = process_name(process_row(view, pairs.sort("trips")["server"][-1]))
    return f"{server} at {shortened(str(address))}" if address else server
