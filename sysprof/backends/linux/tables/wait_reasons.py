"""Why a thread waited, and what woke it, from the names on a kernel stack."""

import polars as pl

from sysprof.backends.thread_states.table import REASON
from sysprof.trace.stack_walks import first_marked, first_pattern_of_each_frame, least_marked
from sysprof.trace.store import Store
from sysprof.trace.system_calls import CALL_PREFIX as _SYSCALL

# The first rule that any kernel frame meets gives the reason. So an fsync is `sync`, whatever it waits for on its way.
_WAITS = (
    ("stopped", r"do_signal_stop|ptrace_stop|do_jobctl_trap|do_freezer_trap|__refrigerator"),
    ("sync", rf"{_SYSCALL}(?:f(?:data)?sync|sync|syncfs|msync|sync_file_range2?)|do_fsync|vfs_fsync\w*|\w+_sync_file"
             r"|\w+_file_fsync|sync_filesystem|sync_inodes_sb"),
    ("futex", rf"_*futex_\w+|do_futex|{_SYSCALL}futex\w*"),
    ("lock", r"_*(?:rt_|ww_)?mutex_lock\w*|rwsem_down_\w+|_*down(?:_read|_write)?(?:_killable|_interruptible|_common)?"
             rf"|percpu_rwsem_wait|\w*locks?_(?:inode|file)_wait|fcntl_setlk|{_SYSCALL}flock|_*lock_sock\w*"),
    ("paging", r"_*handle_mm_fault|filemap_fault|do_swap_page|\w*page_fault|try_to_free_\w*pages|reclaim_throttle"
               r"|_*mem_cgroup_handle_over_high|migration_entry_wait\w*|try_to_compact_pages"),
    ("ipc", r"request_wait_answer|fuse_(?:dev_do_read|simple_request)|do_msg(?:rcv|snd)|_*do_semtimedop|wq_sleep"
            r"|binder_\w+|eventfd_(?:read|write)"),
    ("disk", r"io_schedule\w*|balance_dirty_pages\w*|\w*(?:folio|page)_wait_\w+|wait_on_page_\w+|_*wait_on_buffer"
             r"|submit_bio\w*|_*iomap_dio_rw|\w*blockdev_direct_IO|_*blkdev_direct_IO\w*|blk_\w+|rq_qos_wait"
             r"|jbd2_\w+|wait_transaction_locked|xlog_\w+|xfs_(?:log_force|buf_)\w*|btrfs_\w*(?:wait|commit)\w*"
             r"|wb_wait_for_completion|inode_dio_wait|read_events|rpc_wait_bit_killable|cv_wait_common"),
    ("child", rf"do_wait|kernel_wait4|wait_for_vfork_done|kernel_clone|_do_fork|do_fork"
              rf"|{_SYSCALL}(?:vfork|wait4|waitid)"),
    ("pipe", r"(?:anon_|fifo_)?pipe_(?:read|write|wait\w*)|fifo_open|wait_for_partner"),
    ("terminal", r"n_tty_(?:read|write)|tty_(?:read|write|wait_until_sent)"),
    ("socket", r"sk_wait_data|sk_stream_wait_\w+|inet_csk_accept|_*inet_stream_connect|_*skb_wait_for_more_packets"
               r"|unix_\w+|sock_(?:alloc_send_pskb|recvmsg|sendmsg|read_iter|write_iter)|tcp_(?:recv|send)msg\w*"
               rf"|{_SYSCALL}(?:recv|send|accept|connect)\w*"),
    ("poll", rf"do_select|do_sys_poll|do_poll|ep_poll|do_epoll_wait|io_cqring_wait"
             rf"|{_SYSCALL}(?:p?select|p?poll|epoll_)\w*"),
    ("timer", r"do_nanosleep|hrtimer_nanosleep\w*|timerfd_read\w*|msleep\w*|usleep_range\w*"),
    ("signal", rf"sigsuspend|do_sigtimedwait|signalfd_(?:read|dequeue)\w*|{_SYSCALL}(?:pause|rt_sig\w+)"),
    # A worker that is in the middle of a job is not idle.
    ("other", r"process_one_work|process_scheduled_works"),
    ("idle", r"kthread|worker_thread|smpboot_thread_fn"),
)  # fmt: skip

# The innermost frame that meets a rule gives the cause. The last rule stops the search where an interrupt began, since
# the frames beyond it are a bystander's.
_WAKES = (
    ("timer", r"hrtimer_wakeup|process_timeout|call_timer_fn|_*hrtimer_run_queues|hrtimer_interrupt|timerfd_tmrproc"),
    ("disk", r"blk_update_request|blk_mq_end_request\w*|bio_endio|blk_done_softirq|blk_complete_reqs"),
    ("socket", r"sock_def_\w+|sk_stream_write_space|unix_(?:write_space|release_sock|\w+_sendmsg)|tcp_\w+|udp_\w+"
               r"|net_rx_action"),
    ("pipe", r"(?:anon_|fifo_)?pipe_(?:read|write|release)"),
    ("terminal", r"n_tty_\w+|tty_wakeup|flush_to_ldisc|pty_\w+"),
    ("signal", r"zap_other_threads|do_group_exit|do_send_sig_info|zap_process"),
    ("child", r"do_notify_parent|do_notify_pidfd|\w*mm_release|mm_exit_exec_release|do_exit"),
    (None, r"_*queue_work|handle_softirqs|__do_softirq|_*handle_irq_event\w*|\w*sysvec_\w+|\w*common_interrupt|do_IRQ"),
)  # fmt: skip

# A packet that is delivered on its sender's own stack, and not at the end of an interrupt or by ksoftirqd.
_DELIVERIES = (
    ("sent", r"_*dev_queue_xmit|ip6?_finish_output2?|ip6?_output|_*ip_queue_xmit|_*tcp_transmit_skb|udp_send_skb"
             r"|tcp_sendmsg\w*|udpv?6?_sendmsg|netif_rx\w*"),
    ("interrupted", r"_*irq_exit\w*|\w*sysvec_\w+|\w*common_interrupt|do_IRQ"
                    r"|el[01]\w*_(?:irq|interrupt)\w*|run_ksoftirqd"),
)  # fmt: skip


def wait_reasons(store: Store, stack_ids: pl.Series) -> pl.Series:
    """The reason of each wait. Null where its stack has no kernel frame with a name."""
    rules = (*_WAITS, ("other", r".*"))
    found = least_marked(store, stack_ids, _rule_of_each_frame(store, rules))
    return pl.Series("reason", [reason for reason, _ in rules], REASON).gather(found)


def wake_causes(store: Store, stack_ids: pl.Series) -> pl.Series:
    """What each wake-up's stack shows of its cause, or null."""
    found = _innermost_rule(store, stack_ids, _WAKES)
    return pl.Series("reason", [reason for reason, _ in _WAKES], REASON).gather(found)


def sent_by_current_task(store: Store, stack_ids: pl.Series) -> pl.Series:
    """For wake-ups in a softirq: whether the softirq ran because the current task sent a packet."""
    return (_innermost_rule(store, stack_ids, _DELIVERIES) == 0).fill_null(False)


def _innermost_rule(store: Store, stack_ids: pl.Series, rules: tuple[tuple[str | None, str], ...]) -> pl.Series:
    marks = _rule_of_each_frame(store, rules)
    return marks.gather(first_marked(store, stack_ids, marks.is_not_null()))


def _rule_of_each_frame(store: Store, rules: tuple[tuple[str | None, str], ...]) -> pl.Series:
    # Compilers add such endings as .constprop.0 and .llvm.123.
    return first_pattern_of_each_frame(store, [rf"^(?:{names})(?:\..*)?$" for _, names in rules], kernel=True)
