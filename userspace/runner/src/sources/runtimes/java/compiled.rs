//! The methods behind a place in compiled code, from what HotSpot keeps in order to deoptimise it.

use super::vm::Vm;
use itertools::Itertools;
use lockscope_model::Frame;
use lockscope_symbols::{Memory, little_endian};

const DEEPEST_INLINING: usize = 64;

/// One method of those that are inlined at a place.
#[derive(Clone, Copy)]
struct Scope {
    method: u64,
    bytecode: u64,
    holds_monitor: bool,
}

struct Compiled<'a> {
    vm: Vm<'a>,
    scopes: u64,
    methods: u64,
    /// An offset in the blob, and where the innermost scope there is stored.
    places: Vec<(u64, u64)>,
}

impl<'a> Compiled<'a> {
    fn read(vm: Vm<'a>, blob: u64) -> Option<Self> {
        let offset = |field| vm.number(blob, field, 4);
        let places = offset("nmethod::_scopes_pcs_offset")?;
        let (code, places, scopes, methods) = match vm.pointer(blob, "CompiledMethod::_scopes_data_begin") {
            Some(scopes) => (
                vm.pointer(blob, "CodeBlob::_code_begin")?.checked_sub(blob)?,
                blob + places..blob + offset("nmethod::_dependencies_offset")?,
                scopes,
                blob + offset("nmethod::_metadata_offset")?,
            ),
            None => {
                let data = vm.pointer(blob, "nmethod::_immutable_data")?;
                let scopes = data + offset("nmethod::_scopes_data_offset")?;
                let methods =
                    vm.pointer(blob, "CodeBlob::_mutable_data")? + offset("CodeBlob::_relocation_size")?;
                (offset("CodeBlob::_code_offset")?, data + places..scopes, scopes, methods)
            }
        };
        let bytes = vm.memory.exactly(places.start, places.end.checked_sub(places.start)?)?;
        let [pc, scope] = ["PcDesc::_pc_offset", "PcDesc::_scope_decode_offset"].map(|it| vm.tables.get(it));
        let field =
            |place: &[u8], offset: Option<u64>| Some(little_endian(place.get(offset? as usize..)?.get(..4)?));
        let places = bytes.chunks(vm.tables.size("PcDesc").filter(|&size| size > 0)? as usize);
        let places =
            places.filter_map(|place| Some((code + field(place, pc)?, field(place, scope)?))).collect();
        Some(Self { vm, scopes, methods, places })
    }

    /// From the innermost outwards.
    fn scopes_from(&self, mut stored_at: u64) -> Vec<Scope> {
        let next = || {
            let numbers = self.vm.packed_numbers(self.scopes + Some(stored_at).filter(|&at| at != 0)?);
            let [outer, method, bytecode, _locals, _stack, monitors] = numbers.take(6).collect_array()?;
            stored_at = outer;
            let method = self.vm.memory.pointer(self.methods, 8 * method.checked_sub(1)?)?;
            Some(Scope { method, bytecode: bytecode.saturating_sub(1), holds_monitor: monitors != 0 })
        };
        std::iter::from_fn(next).take(DEEPEST_INLINING).collect()
    }

    /// Leaving a monitor is no place of which a record is kept. This gives the methods that all the monitors in
    /// this code are taken in, from the outermost inwards.
    fn around_monitors(&self) -> Vec<u64> {
        let locking = self.places.iter().map(|&(_, stored_at)| stored_at).unique().flat_map(|stored_at| {
            let scopes = self.scopes_from(stored_at);
            let locks =
                |scope: &Scope| scope.holds_monitor || self.vm.takes_monitor(scope.method, scope.bytecode);
            let paths = scopes
                .iter()
                .positions(locks)
                .map(|at| scopes[at..].iter().rev().map(|it| it.method).collect_vec());
            paths.collect_vec()
        });
        let shared = |one: Vec<u64>, other: Vec<u64>| {
            one.into_iter().zip(other).map_while(|(one, other)| (one == other).then_some(one)).collect()
        };
        locking.reduce(shared).unwrap_or_default()
    }
}

/// Empty for a stub, and for code that has been replaced since. `position` is as the BPF programs give it.
pub(super) fn frames(vm: Vm<'_>, blob: u64, position: u64, is_first: bool) -> Vec<Frame> {
    let is_method =
        vm.pointer(blob, "CodeBlob::_name").is_some_and(|name| vm.memory.c_text(name).ends_with("nmethod"));
    let is_current = is_method && vm.number(blob, "nmethod::_compile_id", 4) == Some(position >> 32);
    let Some(method) = vm.pointer(blob, "CompiledMethod::_method nmethod::_method").filter(|_| is_current)
    else {
        return Vec::new();
    };
    let inlined = Compiled::read(vm, blob).map(|code| {
        match code.places.iter().find(|(offset, _)| *offset == position & u64::from(u32::MAX)) {
            Some(&(_, stored_at)) => {
                code.scopes_from(stored_at).iter().map(|it| (it.method, Some(it.bytecode))).collect()
            }
            None if is_first => {
                code.around_monitors().into_iter().rev().map(|method| (method, None)).collect()
            }
            None => Vec::new(),
        }
    });
    let methods = inlined.filter(|methods| !methods.is_empty()).unwrap_or(vec![(method, None)]);
    methods.into_iter().filter_map(|(method, bytecode)| vm.frame(method, bytecode)).collect()
}
