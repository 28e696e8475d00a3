"""Prints a trace's slices, arrows and counters as JSON, decoded by the schema in Perfetto's own package.

It fails on a field that the schema lacks, and on whatever would make an importer drop or misplace an event.
"""

import json
import sys

from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace, TracePacket, TrackEvent


class Reader:
    def __init__(self):
        self.strings, self.tracks, self.open, self.leaving = {}, {}, {}, {}
        self.slices, self.arrows, self.counters = [], [], {}
        self.tasks = set()
        self.now = 0

    def describe(self, track):
        assert track.uuid and track.uuid not in self.tracks
        above = self.tracks[track.parent_uuid][0] + " / " if track.HasField("parent_uuid") else ""
        name, task = track.name, None
        if track.HasField("process"):
            name, task = f"{track.process.process_name} [pid {track.process.pid}]", (track.process.pid,)
        if track.HasField("thread"):
            name, task = f"{track.thread.thread_name} [tid {track.thread.tid}]", (track.thread.pid, track.thread.tid)
        if task:
            assert min(task) > 0 and task not in self.tasks, task
            self.tasks.add(task)
        self.tracks[track.uuid] = (above + name, track.HasField("counter"))

    def value(self, annotation):
        kind = annotation.WhichOneof("value")
        if kind is None:
            return [self.value(each) for each in annotation.array_values]
        return self.strings[annotation.string_value_iid] if kind == "string_value_iid" else getattr(annotation, kind)

    def event(self, event):
        track, is_counter = self.tracks[event.track_uuid]
        assert is_counter == (event.type == TrackEvent.TYPE_COUNTER)
        stack = self.open.setdefault(event.track_uuid, [])
        if is_counter:
            assert event.HasField("double_counter_value")
            self.counters.setdefault(track, []).append([self.now, event.double_counter_value])
        elif event.type == TrackEvent.TYPE_SLICE_END:
            ended = stack.pop()
            ended["dur"] = self.now - ended["ts"]
        else:
            assert event.type in (TrackEvent.TYPE_SLICE_BEGIN, TrackEvent.TYPE_INSTANT)
            [category] = event.categories
            args = {each.name: self.value(each) for each in event.debug_annotations}
            inside = stack[-1]["name"] if stack else None
            new = dict(track=track, category=category, name=event.name, ts=self.now, dur=0, args=args, inside=inside)
            self.slices.append(new)
            if event.type == TrackEvent.TYPE_SLICE_BEGIN:
                stack.append(new)
            assert not self.leaving.keys() & set(event.flow_ids)
            self.leaving.update((flow, new) for flow in event.flow_ids)
            self.arrows += [[self.leaving.pop(flow), new] for flow in event.terminating_flow_ids]

    def read(self, data):
        trace = Trace.FromString(data)
        size = trace.ByteSize()
        trace.DiscardUnknownFields()
        assert trace.ByteSize() == size, "a field is not in the schema"
        assert trace.packet[0].sequence_flags == TracePacket.SEQ_INCREMENTAL_STATE_CLEARED
        [sequence] = {packet.trusted_packet_sequence_id for packet in trace.packet}
        assert sequence
        for packet in trace.packet:
            interned = packet.interned_data.debug_annotation_string_values
            self.strings.update((each.iid, each.str.decode()) for each in interned)
            if packet.HasField("track_descriptor"):
                self.describe(packet.track_descriptor)
            if packet.HasField("track_event"):
                assert packet.HasField("timestamp") and self.now <= packet.timestamp < 2**63
                assert packet.sequence_flags == TracePacket.SEQ_NEEDS_INCREMENTAL_STATE
                self.now = packet.timestamp
                self.event(packet.track_event)
        assert not any(self.open.values()), "a slice never ends"
        assert not self.leaving, "an arrow never arrives"
        return dict(slices=self.slices, arrows=self.arrows, counters=self.counters)


if __name__ == "__main__":
    with open(sys.argv[1], "rb") as file:
        json.dump(Reader().read(file.read()), sys.stdout)
