"""Names the events. That comes last, because a schema may follow the events that it describes."""

import numpy as np

from sysprof.backends.assembly.capture import EventType
from sysprof.backends.windows import event_kinds
from sysprof.backends.windows.payload_store import StoredPayloads
from sysprof_parsers.etl.manifests import MANIFEST_ID, Manifests


class EventTypes:
    """The formats that share a name, such as two versions of an event, make one type."""

    def __init__(self, payloads: StoredPayloads) -> None:
        self.manifests = _manifests(payloads)
        self.described: list[EventType] = []
        self.type_of_format = np.zeros(len(payloads.formats), np.int32)
        samples = payloads.formats_of((event_kinds.TIMER_SAMPLE,)) or payloads.formats_of((event_kinds.COUNTER_SAMPLE,))
        primary = payloads.formats[samples[0]].name(self.manifests) if samples else None
        # Any provider can give its events the kernel's names.
        ids: dict[tuple[str, bool], int] = {}
        for format_id in sorted(payloads.counts):
            format_ = payloads.formats[format_id]
            name, of_kernel = key = format_.name(self.manifests), format_.provider is None
            if key not in ids:
                ids[key] = len(ids)
                kind = event_kinds.KIND_OF_EVENT.get(format_.event, "other") if of_kernel else "other"
                self.described.append(EventType(name, kind, of_kernel and name == primary))
            self.type_of_format[format_id] = ids[key]


def _manifests(payloads: StoredPayloads) -> Manifests:
    manifests = Manifests()
    for format_id in payloads.formats_of(("MetaData/EventInfo",)):
        for payload in payloads.raw(format_id):
            manifests.add_event_info(payload)
    for format_id in sorted(payloads.counts):
        format_ = payloads.formats[format_id]
        if format_.provider and format_.provider_name:
            manifests.provider_names.setdefault(format_.provider, format_.provider_name)
        if format_.provider and format_.manifest_key and format_.manifest_key[0] == MANIFEST_ID:
            for payload in payloads.raw(format_id):
                manifests.add_manifest_chunk(format_.provider, payload)
    return manifests
