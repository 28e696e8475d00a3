//! What a slice or an instant says: its name, and the arguments that a click on it shows.

use super::proto::{DebugAnnotation, InternedData, InternedString, TrackEvent, Value};
use crate::text;
use lockscope_model::report::Lock;
use lockscope_model::{Frame, Stack};
use rustc_hash::FxHashMap;

#[derive(Clone)]
pub struct Event(pub TrackEvent);

impl Event {
    pub fn new(category: &str, name: &str) -> Self {
        let name = Some(text::safe(name).into_owned());
        Self(TrackEvent { categories: vec![category.to_owned()], name, ..Default::default() })
    }

    fn with(mut self, name: &str, value: Option<Value>) -> Self {
        let named = |value| DebugAnnotation { name: Some(name.to_owned()), ..nameless(value) };
        self.0.debug_annotations.extend(value.map(named));
        self
    }

    pub fn flag(self, name: &str, value: bool) -> Self {
        self.with(name, Some(Value::Bool(value)))
    }

    pub fn signed(self, name: &str, value: i128) -> Self {
        self.with(name, Some(Value::Int(value.clamp(i64::MIN.into(), i64::MAX.into()) as i64)))
    }

    /// Here and below, what is not known is left out.
    pub fn number(self, name: &str, value: impl Into<Option<u64>>) -> Self {
        value.into().into_iter().fold(self, |event, value| event.signed(name, value.into()))
    }

    pub fn text(self, name: &str, value: impl Into<Option<String>>) -> Self {
        self.with(name, value.into().map(|value| Value::Text(text::safe(&value).into_owned())))
    }

    pub fn of_lock(self, lock: &Lock) -> Self {
        self.text("lock", lock.name.to_string()).text("lock_id", lock.id.to_string())
    }

    /// From the innermost frame outwards.
    pub fn stack(mut self, name: &str, stack: Option<&Stack>, frames: &mut Frames) -> Self {
        let Some(stack) = stack.filter(|stack| !stack.frames().is_empty()) else { return self };
        let each = stack.frames().iter().map(|frame| nameless(Value::Interned(frames.id(frame))));
        let list = DebugAnnotation { name: Some(name.to_owned()), value: None, array_values: each.collect() };
        self.0.debug_annotations.push(list);
        self
    }
}

fn nameless(value: Value) -> DebugAnnotation {
    DebugAnnotation { value: Some(value), ..Default::default() }
}

/// Each frame's text is written once, since thousands of waits share a few stacks.
#[derive(Default)]
pub struct Frames {
    ids: FxHashMap<Frame, u64>,
    pub interned: InternedData,
}

impl Frames {
    fn id(&mut self, frame: &Frame) -> u64 {
        if let Some(&id) = self.ids.get(frame) {
            return id;
        }
        let iid = self.ids.len() as u64 + 1;
        let line = frame.source_line().map(|line| format!(" ({line})")).unwrap_or_default();
        let str = text::safe(&format!("{}{line}", frame.function)).into_owned();
        self.interned.debug_annotation_string_values.push(InternedString { iid, str });
        self.ids.insert(frame.clone(), iid);
        iid
    }
}
