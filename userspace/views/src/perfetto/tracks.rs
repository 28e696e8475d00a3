//! Collects tracks and what is on them, and writes them in the order that Perfetto needs.

use super::event::{Event, Frames};
use super::lanes::Lanes;
use super::proto::{self, CounterDescriptor, EventType, TracePacket, TrackDescriptor, TrackEvent};
use crate::text;
use prost::Message;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::ops::Range;

const SEQUENCE: u32 = 1;
/// Perfetto's times are signed.
const LATEST_NS: u64 = i64::MAX as u64;
/// A thread waits within its holds. Other slices that overlap have nothing to do with each other.
const MAX_DEPTH_ON_THREAD: usize = 16;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Track(u64);

#[derive(Default)]
pub struct Tracks {
    /// A track's uuid is its place here, from 1, so a parent comes before its children.
    descriptors: Vec<TrackDescriptor>,
    slices: BTreeMap<Track, Vec<(Range<u64>, Event)>>,
    events: Vec<(u64, TrackEvent)>,
}

impl Tracks {
    pub fn describe(&mut self, parent: Option<Track>, descriptor: TrackDescriptor) -> Track {
        let uuid = self.descriptors.len() as u64 + 1;
        self.descriptors.push(TrackDescriptor { uuid, parent_uuid: parent.map(|it| it.0), ..descriptor });
        Track(uuid)
    }

    pub fn named(&mut self, parent: Option<Track>, name: &str) -> Track {
        self.describe(parent, self.in_order(name))
    }

    pub fn counter(&mut self, parent: Track, name: &str, unit: &str) -> Track {
        let counter = Some(CounterDescriptor { unit_name: unit.to_owned() });
        self.describe(Some(parent), TrackDescriptor { counter, child_ordering: None, ..self.in_order(name) })
    }

    /// Such tracks are shown in the order in which they are made.
    fn in_order(&self, name: &str) -> TrackDescriptor {
        TrackDescriptor {
            name: Some(text::safe(name).into_owned()),
            child_ordering: Some(proto::EXPLICIT_ORDER),
            sibling_order_rank: self.descriptors.len().try_into().ok(),
            ..Default::default()
        }
    }

    pub fn slice(&mut self, track: Track, span: Range<u64>, event: Event) {
        let span = span.start.min(LATEST_NS)..span.end.min(LATEST_NS);
        if span.is_empty() {
            self.instant(track, span.start, event);
        } else {
            self.slices.entry(track).or_default().push((span, event));
        }
    }

    pub fn instant(&mut self, track: Track, at_ns: u64, event: Event) {
        self.push(track, at_ns, EventType::Instant, event.0);
    }

    pub fn value(&mut self, counter: Track, at_ns: u64, value: f64) {
        let event = TrackEvent { double_counter_value: Some(value), ..Default::default() };
        self.push(counter, at_ns, EventType::Counter, event);
    }

    fn push(&mut self, track: Track, at_ns: u64, kind: EventType, event: TrackEvent) {
        let event = TrackEvent { track_uuid: track.0, r#type: kind.into(), ..event };
        self.events.push((at_ns.min(LATEST_NS), event));
    }

    fn descriptor(&self, track: Track) -> &TrackDescriptor {
        &self.descriptors[track.0 as usize - 1]
    }

    /// Perfetto draws siblings of one name as one track. A thread has no siblings of its own, so it gets children.
    fn further_lane(&mut self, track: Track) -> Track {
        let first = self.descriptor(track);
        if first.thread.is_some() {
            return self.named(Some(track), "overlapping");
        }
        let TrackDescriptor { parent_uuid, child_ordering, sibling_order_rank, .. } = *first;
        let name = first.name.clone();
        let sibling = TrackDescriptor { name, child_ordering, sibling_order_rank, ..Default::default() };
        self.describe(parent_uuid.map(Track), sibling)
    }

    fn lay_out(&mut self, track: Track, mut slices: Vec<(Range<u64>, Event)>) {
        let max_depth = if self.descriptor(track).thread.is_some() { MAX_DEPTH_ON_THREAD } else { 1 };
        let (mut lanes, mut tracks) = (Lanes::default(), vec![track]);
        slices.sort_by_key(|(span, _)| (span.start, Reverse(span.end)));
        for (span, event) in slices {
            let lane = lanes.place(&span, max_depth);
            if lane == tracks.len() {
                tracks.push(self.further_lane(track));
            }
            self.push(tracks[lane], span.start, EventType::SliceBegin, event.0);
            self.push(tracks[lane], span.end, EventType::SliceEnd, TrackEvent::default());
        }
    }

    pub fn write(mut self, frames: Frames, out: &mut dyn Write) -> io::Result<()> {
        for (track, slices) in std::mem::take(&mut self.slices) {
            self.lay_out(track, slices);
        }
        // Within one nanosecond, slices end before others begin, and an arrow leaves before it arrives.
        self.events.sort_by_key(|(at_ns, event)| {
            let kind = event.r#type();
            (*at_ns, kind != EventType::SliceEnd, kind != EventType::SliceBegin, event.flow_ids.is_empty())
        });
        let first = TracePacket {
            interned_data: Some(frames.interned),
            sequence_flags: proto::STATE_CLEARED,
            ..Default::default()
        };
        let descriptors = self.descriptors.into_iter();
        let descriptors =
            descriptors.map(|it| TracePacket { track_descriptor: Some(it), ..Default::default() });
        let events = self.events.into_iter().map(|(at_ns, event)| TracePacket {
            timestamp: Some(at_ns),
            track_event: Some(event),
            sequence_flags: proto::NEEDS_STATE,
            ..Default::default()
        });
        [first].into_iter().chain(descriptors).chain(events).try_for_each(|packet| {
            let packet = vec![TracePacket { trusted_packet_sequence_id: SEQUENCE, ..packet }];
            out.write_all(&proto::Trace { packet }.encode_to_vec())
        })
    }
}
