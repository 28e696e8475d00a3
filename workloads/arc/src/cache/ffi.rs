//! The declarations of `core/arc.h`, which documents them.

use super::BlockId;
use std::ffi::{c_char, c_int};

#[repr(C)]
pub struct Arc {
    _opaque: [u8; 0],
}

#[repr(C)]
pub struct Block {
    _opaque: [u8; 0],
}

#[repr(C)]
pub struct Config {
    pub size: u64,
    pub seed: u64,
    pub sublists: u32,
    pub block_size: u32,
    pub header_size: u32,
    pub old_rules: u32,
    pub lookup: u32,
    pub spin: bool,
    pub inline_eviction: bool,
    pub manual_clock: bool,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct Stat {
    pub name: *const c_char,
    pub value: u64,
}

pub const MAX_STATS: usize = 64;
pub const HIT: c_int = 0;
pub const MISS: c_int = 1;
pub const NO_PROGRESS: u64 = u64::MAX;

unsafe extern "C" {
    pub fn arc_create(config: *const Config) -> *mut Arc;
    pub fn arc_destroy(arc: *mut Arc) -> bool;
    pub fn arc_hold(arc: *mut Arc, id: *const BlockId, kind: u32, size: u32, out: *mut *mut Block) -> c_int;
    pub fn arc_new_dirty(arc: *mut Arc, kind: u32, size: u32) -> *mut Block;
    pub fn arc_begin_write(arc: *mut Arc, block: *mut Block, id: *const BlockId);
    pub fn arc_end_io(arc: *mut Arc, block: *mut Block, succeeded: bool);
    pub fn arc_release(arc: *mut Arc, block: *mut Block);
    pub fn arc_contents(block: *const Block) -> *mut u8;
    pub fn arc_discard(arc: *mut Arc, id: *const BlockId);
    pub fn arc_pin_dnode(arc: *mut Arc, data: *mut Block, dnodes: *mut Block);
    pub fn arc_set_sublists(arc: *mut Arc, count: u32) -> bool;
    pub fn arc_sublists(arc: *mut Arc) -> u32;
    pub fn arc_balance(arc: *mut Arc);
    pub fn arc_shrink(arc: *mut Arc, bytes: u64) -> u64;
    pub fn arc_flush(arc: *mut Arc);
    pub fn arc_stats(arc: *mut Arc, stats: *mut Stat) -> u32;
    pub fn arc_check(arc: *mut Arc) -> *const c_char;
    pub fn arc_advance_clock(arc: *mut Arc, milliseconds: u64);
    pub fn arc_inject_delay(arc: *mut Arc, path: u32, nanoseconds: u64);
    pub fn arc_inject_trylock_failures(arc: *mut Arc, count: u64);
}
