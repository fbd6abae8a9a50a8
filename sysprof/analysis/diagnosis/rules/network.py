"""The subject waited for another machine."""

from collections.abc import Iterator

import polars as pl

from sysprof import text
from sysprof.analysis.diagnosis.finding import (
    Charge,
    Finding,
    chief,
)
from sysprof.analysis.diagnosis.places import at, shortened
from sysprof.analysis.diagnosis.waits.connections import sockets_of
from sysprof.trace.view import looked_up


def find(left: Charge) -> Iterator[Finding]:
    for charge in left.where(pl.col("activity") == "network").by_program():
        place, waits = charge.place(), text.counted(int(charge.rows["waits"].sum()), "wait")
        summary = (
            f"{charge.name} waited {charge.cost} for {_peer(charge)}{at(place)}, in {waits}{charge.waiting_for_it()}; "
            "look at the other machine, or make fewer round trips."
        )
        yield charge.finding("network", summary, place)


def _peer(charge: Charge) -> str:
    """The address that the waits show, or else the only one that these processes connected to."""
    sockets = sockets_of(charge.view.store)
    address = chief(charge.rows.with_columns(looked_up(sockets["remote"], "socket_key")), "remote")
    own = pl.col("process_key").is_in(charge.process_keys.implode())
    remotes = sockets.filter(own, pl.col("role") == "connected", pl.col("peer_key").is_null())["remote"].unique()
    address = address or (remotes[0] if len(remotes) == 1 else None)
    return shortened(address) if address else "the network"
