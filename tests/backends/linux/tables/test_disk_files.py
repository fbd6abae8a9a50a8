from tests.support.noted_tracepoints import NotedTracepoints
from tests.support.tracepoints import Tracepoints, rows

MS = 1000
WRITE_BACK = "submit_bio ext4_writepages wb_workfn"
READ = "submit_bio read_pages filemap_read __x64_sys_read"
SYNC = "submit_bio ext4_writepages file_write_and_wait_range __x64_sys_fsync"


def request(built, ms, rwbs, sector, sectors=8, kernel=WRITE_BACK, tid=10):
    built.block(ms * MS, "io_start", rwbs, sector, sectors, tid, kernel=kernel)
    built.block(ms * MS + 1, "rq_issue", rwbs, sector, sectors, tid)
    built.block(ms * MS + 2, "rq_complete", rwbs, sector, sectors, tid)


def extent(built, ms, path, inode, sector, sectors=8, from_ms=None):
    place = {"device": 8 << 20, "start": sector * 512, "end": (sector + sectors) * 512}
    built.note(ms * MS, "extent", (from_ms or ms) * MS, text=path, inode=inode, generation=1, **place)


def paths(built, folder):
    return built.open(folder).disk_io.collect()["path"].to_list()


def test_a_block_that_changes_hands_is_named_only_between_the_writes_around_a_look(tmp_path):
    built = NotedTracepoints()
    for ms, rwbs in ((1, "R"), (2, "W"), (4, "R"), (5, "W"), (6, "W"), (8, "R")):
        request(built, ms, rwbs, 100)
    extent(built, 3, "/a", 1, 100)
    extent(built, 7, "/b", 2, 96, 16)
    assert paths(built, tmp_path) == [None, "/a", "/a", None, "/b", "/b"]


def test_overwrites_between_two_looks_are_the_files_but_a_request_must_lie_in_one_file(tmp_path):
    built = NotedTracepoints()
    for ms in (2, 3, 4):
        request(built, ms, "W", 100)
    request(built, 5, "R", 100, 16)  # two extents of the file
    request(built, 6, "R", 108, 16)  # and the next file
    request(built, 7, "R", 116, 16)  # and something unknown
    extent(built, 9, "/a", 1, 100, from_ms=1)
    extent(built, 9, "/a", 1, 108)
    extent(built, 9, "/b", 2, 116)
    assert paths(built, tmp_path) == ["/a", "/a", "/a", "/a", None, None]


def test_the_call_names_a_deleted_file_unless_it_strayed_or_the_extents_disagree(tmp_path):
    built = NotedTracepoints()
    built.open_file(10, "db-journal", 3)
    built.in_call(3)
    request(built, 1, "WS", 100, kernel=SYNC)
    request(built, 2, "R", 200, kernel=f"submit_bio read_pages handle_mm_fault {READ}")
    request(built, 3, "RM", 300, kernel=READ)
    request(built, 4, "R", 400, kernel=READ)
    request(built, 5, "R", 500, kernel=READ)
    extent(built, 9, "/other", 1, 400)
    extent(built, 9, "/data/db-journal", 2, 500)
    assert paths(built, tmp_path) == ["db-journal", None, None, None, "/data/db-journal"]


def test_contents_come_from_the_stack_and_the_flags(tmp_path):
    built = Tracepoints()
    submissions = (
        ("journal", "WSM", "submit_bh jbd2_journal_commit_transaction"),
        ("data", "WS", "ext4_writepages jbd2_journal_commit_transaction"),
        ("journal", "FWFSM", "xlog_write_iclog.cold"),
        ("metadata", "RM", READ),
        ("swap", "W", "__swap_writepage"),
        (None, "W", "write_cache_pages blkdev_writepages"),
        (None, "FF", SYNC),
    )
    for ms, (_, rwbs, kernel) in enumerate(submissions, 1):
        request(built, ms, rwbs, 100 * ms, kernel=kernel)
    assert rows(built.open(tmp_path).disk_io, "content") == [submission[:1] for submission in submissions]


def test_a_request_that_a_kernel_thread_passes_on_is_nobodys(tmp_path):
    built = Tracepoints()
    for ms, kernel in enumerate(("dmcrypt_write", "kcryptd_io_read_work", "blk_throtl_dispatch_work_fn", READ), 1):
        request(built, ms, "R", 100 * ms, kernel=f"submit_bio {kernel}")
    assert rows(built.open(tmp_path).disk_io, "tid") == [(None,), (None,), (None,), (10,)]


def test_service_times_add_up_to_the_time_for_which_the_disk_was_busy(tmp_path):
    built = Tracepoints()
    for us, what, sector in ((10, "issue", 8), (12, "issue", 16), (30, "complete", 8), (35, "complete", 16)):
        built.block(us, f"rq_{what}", "R", sector, 8)
    built.block(90, "rq_issue", "R", 24, 8)
    assert rows(built.open(tmp_path).disk_io, "duration_ns", "service_ns") == [(20, 20), (23, 5), (None, None)]
