"""What `explain` says of a built trace, and the parts that the traces of services are built from."""

from sysprof.analysis import explain
from tests.support.lifetimes import life, run, wait

MIB = 1 << 20
EPOLL = "main;loop;libc.so!epoll_wait;kernel!__x64_sys_epoll_wait"
SLEEP = "main;handle;libc.so!nanosleep;kernel!do_nanosleep"
RECEIVE = "main;fetch;libc.so!recv;kernel!__x64_sys_recvfrom"
CLIENT = 9


def findings(trace, *columns, **keywords):
    return explain(trace, **keywords).select("cause", *columns).rows()


def causes(trace):
    return explain(trace)["cause"].to_list()


def summary(trace):
    return explain(trace)["summary"][0]


def attached(pid, **more):
    """A process that `record -p` was pointed at."""
    return {"pid": pid, "role": "command", **more}


def connection(client, server):
    return [
        {"pid": server, "role": "accepted", "peer_key": client},
        {"pid": client, "role": "connected", "peer_key": server, "remote": "127.0.0.1:80"},
    ]


def served(tid, requests, client=CLIENT, client_tid=None, **who):
    """A worker and its client. Each request is the client's pause in ms, and then the worker's steps."""
    worker, asker = [], []
    for pause_ms, *steps in requests:
        worker += [wait(pause_ms, "socket", client_tid or client, stack=EPOLL), *steps]
        asker += [run(pause_ms, cpu=1), wait(sum(ms for ms, *_ in steps), "socket", tid, stack=RECEIVE)]
    worker.append(wait(1, "socket", client_tid or client, stack=EPOLL))
    asker.append(run(1, cpu=1))
    return life(tid, *worker, **who) + life(client_tid or client, *asker, pid=client, process="curl")
