//! The encoding of values: LEB128 numbers, and tables for what repeats.

use lockscope_model::{Frame, LockIdentity, Module, Stack, Text};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// The bytes are not what a writer would have made.
#[derive(Debug)]
pub struct Malformed;

pub type Decoded<T> = Result<T, Malformed>;

pub trait Wire: Sized {
    fn put(&self, to: &mut Encoder);

    fn get(from: &mut Decoder) -> Decoded<Self>;
}

/// The values that this segment has defined, by their number.
#[derive(Default)]
pub struct Encoder {
    pub bytes: Vec<u8>,
    /// The memory that the lists in `bytes` will take once they are read.
    pub list_bytes: usize,
    /// The memory that the tables will take once they are read.
    pub defined_bytes: usize,
    pub texts: FxHashMap<Text, u64>,
    pub modules: FxHashMap<Arc<Module>, u64>,
    pub frames: FxHashMap<Frame, u64>,
    pub stacks: FxHashMap<Stack, u64>,
    pub identities: FxHashMap<Arc<LockIdentity>, u64>,
}

impl Encoder {
    pub fn definitions(&self) -> usize {
        self.texts.len() + self.frames.len() + self.stacks.len() + self.identities.len()
    }
}

pub struct Decoder<'a> {
    pub version: u32,
    pub bytes: &'a [u8],
    pub tables: &'a mut Tables,
    /// The memory that lists may still take. An entry of a few bytes can fill hundreds.
    pub room: usize,
}

#[derive(Default)]
pub struct Tables {
    pub texts: Vec<Text>,
    pub modules: Vec<Arc<Module>>,
    pub frames: Vec<Frame>,
    pub stacks: Vec<Stack>,
    pub identities: Vec<Arc<LockIdentity>>,
    pub defined_bytes: usize,
    /// Every value read so far, which keeps a value one allocation, and comparisons of it cheap.
    pub known: Known,
}

#[derive(Default)]
pub struct Known {
    pub texts: FxHashSet<Text>,
    pub modules: FxHashSet<Arc<Module>>,
    pub frames: FxHashSet<Frame>,
    pub stacks: FxHashSet<Stack>,
    pub identities: FxHashSet<Arc<LockIdentity>>,
    pub bytes: usize,
}

impl Tables {
    pub fn start_segment(&mut self) {
        // Forgetting the copies now and then costs only speed.
        const MAX_KNOWN_BYTES: usize = 16 << 20;
        let known = Some(std::mem::take(&mut self.known)).filter(|known| known.bytes <= MAX_KNOWN_BYTES);
        *self = Self { known: known.unwrap_or_default(), ..Self::default() };
    }
}

/// What a definition takes beside its text and lists: its fields, and its place in two tables.
pub const DEFINITION_BYTES: usize = 128;

/// Implements `Wire` for a type that is written as its number in a table, or as 0 and its definition.
macro_rules! tabled {
    ($type:ty, $table:ident, |$value:ident, $to:ident| $put:expr, |$from:ident| $get:expr) => {
        impl Wire for $type {
            fn put(&self, $to: &mut Encoder) {
                let number = $to.$table.get(self).copied().unwrap_or(0);
                number.put($to);
                if number == 0 {
                    let $value = self;
                    let before = $to.bytes.len() + $to.list_bytes;
                    $put;
                    $to.defined_bytes +=
                        $to.bytes.len() + $to.list_bytes - before + $crate::codec::DEFINITION_BYTES;
                    $to.$table.insert(self.clone(), $to.$table.len() as u64 + 1);
                }
            }

            fn get($from: &mut Decoder) -> Decoded<Self> {
                if let Some(index) = usize::get($from)?.checked_sub(1) {
                    return $from.tables.$table.get(index).cloned().ok_or(Malformed);
                }
                let before = $from.bytes.len() + $from.room;
                let mut value: Self = $get;
                let bytes = before - ($from.bytes.len() + $from.room) + $crate::codec::DEFINITION_BYTES;
                let known = &mut $from.tables.known;
                if let Some(copy) = known.$table.get(&value) {
                    value = copy.clone();
                } else {
                    known.$table.insert(value.clone());
                    known.bytes += bytes;
                }
                $from.tables.defined_bytes += bytes;
                $from.tables.$table.push(value.clone());
                Ok(value)
            }
        }
    };
}
pub(crate) use tabled;

impl Wire for u64 {
    fn put(&self, to: &mut Encoder) {
        let mut rest = *self;
        while rest >= 0x80 {
            to.bytes.push(rest as u8 | 0x80);
            rest >>= 7;
        }
        to.bytes.push(rest as u8);
    }

    #[inline]
    fn get(from: &mut Decoder) -> Decoded<Self> {
        let mut value = 0;
        for (at, &byte) in from.bytes.iter().take(10).enumerate() {
            value |= Self::from(byte & 0x7f) << (7 * at);
            if byte < 0x80 {
                from.bytes = &from.bytes[at + 1..];
                return Ok(value);
            }
        }
        Err(Malformed)
    }
}

macro_rules! narrow_numbers {
    ($($type:ty),+) => {$(
        impl Wire for $type {
            fn put(&self, to: &mut Encoder) {
                (*self as u64).put(to);
            }

            #[inline]
            fn get(from: &mut Decoder) -> Decoded<Self> {
                u64::get(from)?.try_into().map_err(|_| Malformed)
            }
        }
    )+};
}
narrow_numbers!(u8, u32, usize);

impl Wire for bool {
    fn put(&self, to: &mut Encoder) {
        u8::from(*self).put(to);
    }

    #[inline]
    fn get(from: &mut Decoder) -> Decoded<Self> {
        Ok(u64::get(from)? != 0)
    }
}

impl Wire for String {
    fn put(&self, to: &mut Encoder) {
        self.len().put(to);
        to.bytes.extend(self.as_bytes());
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        let length = usize::get(from)?;
        let bytes = from.bytes.split_off(..length).ok_or(Malformed)?;
        Ok(Self::from_utf8_lossy(bytes).into_owned())
    }
}

impl<T: Wire> Wire for Option<T> {
    fn put(&self, to: &mut Encoder) {
        self.is_some().put(to);
        if let Some(value) = self {
            value.put(to);
        }
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        bool::get(from)?.then(|| T::get(from)).transpose()
    }
}

impl<T: Wire> Wire for Box<T> {
    fn put(&self, to: &mut Encoder) {
        to.list_bytes += size_of::<T>();
        T::put(self, to);
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        from.room = from.room.checked_sub(size_of::<T>()).ok_or(Malformed)?;
        T::get(from).map(Self::new)
    }
}

pub fn put_all<'a, T: Wire + 'a>(items: impl ExactSizeIterator<Item = &'a T>, to: &mut Encoder) {
    items.len().put(to);
    to.list_bytes += items.len() * size_of::<T>();
    items.for_each(|item| item.put(to));
}

impl<T: Wire> Wire for Vec<T> {
    fn put(&self, to: &mut Encoder) {
        put_all(self.iter(), to);
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        let length = usize::get(from)?;
        from.room = from.room.checked_sub(length.saturating_mul(size_of::<T>())).ok_or(Malformed)?;
        // A false length can reserve no more than `room`.
        let mut items = Self::with_capacity(length);
        for _ in 0..length {
            items.push(T::get(from)?);
        }
        Ok(items)
    }
}

impl<T: Wire + Ord> Wire for BTreeSet<T> {
    fn put(&self, to: &mut Encoder) {
        put_all(self.iter(), to);
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        Ok(Vec::get(from)?.into_iter().collect())
    }
}

impl<T: Wire> Wire for BTreeMap<String, T> {
    fn put(&self, to: &mut Encoder) {
        put_all(self.keys(), to);
        self.values().for_each(|value| value.put(to));
    }

    fn get(from: &mut Decoder) -> Decoded<Self> {
        Vec::<String>::get(from)?.into_iter().map(|key| Ok((key, T::get(from)?))).collect()
    }
}
