//! The member of a variable that lies at an offset: `[11].latch`.

use super::types::{Entry, MAX_DEPTH, Units};
use gimli::{AttributeValue, Operation};
use rustc_hash::FxHashMap;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct MemberPath {
    /// `[].latch`
    pub class: String,
    /// `[11].latch`
    pub instance: String,
    /// `bucket.latch`, after the innermost structure that has a name.
    pub in_structure: Option<String>,
    /// The number of locks of the class, if it lies in an array of known length.
    pub members: Option<u32>,
    /// Whether it ends at a type that is known to be a lock.
    pub is_lock: bool,
}

impl MemberPath {
    /// With a step in front of it.
    pub fn under(self, class: &str, instance: &str) -> Self {
        Self {
            class: format!("{class}{}", self.class),
            instance: format!("{instance}{}", self.instance),
            ..self
        }
    }

    /// For a lock of which there are `copies` times as many.
    pub fn times(self, copies: usize) -> Self {
        Self { members: Some(self.members.unwrap_or(1).saturating_mul(copies as u32)), ..self }
    }
}

/// The entries of static variables, by their address.
pub fn index_variables(units: &Units) -> FxHashMap<u64, usize> {
    let mut variables = FxHashMap::default();
    units.for_each(|unit| {
        let mut scan = || -> gimli::Result<()> {
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                let offset = unit.header.offset().0 + entries.next_offset().0;
                let Some(abbreviation) = entries.read_abbreviation()? else { continue };
                if abbreviation.tag() != gimli::DW_TAG_variable {
                    entries.skip_attributes(abbreviation.attributes())?;
                    continue;
                }
                for specification in abbreviation.attributes() {
                    let attribute = entries.read_attribute(*specification)?;
                    if attribute.name() == gimli::DW_AT_location
                        && let AttributeValue::Exprloc(expression) = attribute.value()
                    {
                        let mut operations = expression.operations(unit.encoding());
                        let address = match (operations.next(), operations.next()) {
                            (Ok(Some(Operation::Address { address })), Ok(None)) => address,
                            (Ok(Some(Operation::AddressIndex { index })), Ok(None)) => unit.address(index)?,
                            _ => continue,
                        };
                        // A variable of no size, such as a lock's key in the kernel, has its neighbour's address.
                        let is_shared = address != 0
                            && variables.get(&address).is_some_and(|&other| other >= unit.header.offset().0);
                        let size = || units.entry(offset)?.type_of()?.size();
                        if !is_shared || size() != Some(0) {
                            variables.insert(address, offset);
                        }
                    }
                }
            }
            Ok(())
        };
        // A damaged unit still gives the variables before the damage.
        let _ = scan();
    });
    variables
}

fn base_name(entry: &Entry<'_>) -> Option<String> {
    entry.name()?.split('<').next().map(str::to_owned)
}

pub fn is_lock_type(of: &Entry<'_>) -> bool {
    const NAMES: &str = "pthread_mutex_t pthread_rwlock_t pthread_spinlock_t pthread_cond_t pthread_barrier_t \
        sem_t mtx_t cnd_t GMutex mutex recursive_mutex timed_mutex recursive_timed_mutex shared_mutex \
        shared_timed_mutex condition_variable Mutex RwLock Condvar Barrier Once spinlock_t raw_spinlock_t \
        rwlock_t rw_semaphore percpu_rw_semaphore semaphore rt_mutex omp_lock_t omp_nest_lock_t rw_mutex latch \
        counting_semaphore SharedMutexImpl srw_lock_impl srw_mutex_impl ssux_lock_impl sux_lock \
        sync.Mutex sync.RWMutex sync.Once sync.WaitGroup runtime.mutex";
    of.aliases().filter_map(|alias| base_name(&alias)).any(|name| NAMES.split(' ').any(|known| known == name))
}

/// Containers whose one member nobody writes out.
fn is_transparent(of: &Entry<'_>) -> bool {
    const NAMES: &str = "array UnsafeCell MaybeUninit ManuallyDrop MaybeDangling OnceLock LazyLock Data CachePadded ArcInner \
        atomic __atomic_base";
    base_name(of).is_some_and(|name| NAMES.split(' ').any(|known| known == name))
}

/// Descends to the lock that holds `offset`, or else as far as the types go.
pub fn path_in(of: &Entry<'_>, offset: u64) -> MemberPath {
    let (mut current, mut offset) = (of.clone(), offset);
    let (mut path, mut count) = (MemberPath::default(), Some(1u64));
    let mut lock = None;
    for _ in 0..MAX_DEPTH {
        if lock.is_none() && is_lock_type(&current) {
            lock = Some(MemberPath { is_lock: true, ..path.clone() });
        }
        let container = current.underlying();
        if container.tag() == gimli::DW_TAG_array_type {
            let Some((element, indices, rest)) = element_at(&container, offset) else { break };
            for (index, length) in indices {
                path.class += "[]";
                path.in_structure.iter_mut().for_each(|member| *member += "[]");
                path.instance += &format!("[{index}]");
                count = count.zip(length).and_then(|(count, length)| count.checked_mul(length));
            }
            path.members = count.and_then(|count| count.try_into().ok());
            (current, offset) = (element, rest);
        } else {
            let Some((member, inner, rest)) = member_at(&container, offset) else { break };
            let name =
                member.name().filter(|_| member.tag() == gimli::DW_TAG_member && !is_transparent(&container));
            // What a Rust lock guards may hold locks of its own.
            if name.as_deref() == Some("data") {
                lock = None;
            }
            if let Some(name) = name {
                let name =
                    name.strip_prefix("__").filter(|field| field.parse::<u32>().is_ok()).unwrap_or(&name);
                path.class += &format!(".{name}");
                let structure = current.aliases().filter_map(|alias| base_name(&alias)).last();
                path.in_structure = structure.or(path.in_structure).map(|outer| format!("{outer}.{name}"));
                path.instance += &format!(".{name}");
            }
            (current, offset) = (inner, rest);
        }
    }
    lock.unwrap_or_else(|| {
        // Inside a type that is opaque, only the offset tells two locks apart.
        if offset > 0 {
            path.instance += &format!("+{offset:#x}");
        }
        path
    })
}

type Indices = Vec<(u64, Option<u64>)>;

fn element_at<'a>(array: &Entry<'a>, offset: u64) -> Option<(Entry<'a>, Indices, u64)> {
    let element = array.type_of()?;
    let size = element.size().filter(|&size| size > 1)?;
    let mut flat = offset / size;
    let mut indices = Indices::new();
    for length in array.dimensions().into_iter().rev() {
        let modulus = length.filter(|&length| length > 0).unwrap_or(u64::MAX);
        indices.insert(0, (flat % modulus, length));
        flat /= modulus;
    }
    Some((element, indices, offset % size))
}

fn member_at<'a>(structure: &Entry<'a>, offset: u64) -> Option<(Entry<'a>, Entry<'a>, u64)> {
    let is_union = structure.tag() == gimli::DW_TAG_union_type;
    let holders = structure.children().into_iter().filter_map(|member| {
        matches!(member.tag(), gimli::DW_TAG_member | gimli::DW_TAG_inheritance).then_some(())?;
        let start = member.number(gimli::DW_AT_data_member_location).or(is_union.then_some(0))?;
        let (inner, rest) = (member.type_of()?, offset.checked_sub(start)?);
        let flexible = inner.underlying().tag() == gimli::DW_TAG_array_type;
        inner.size().map_or(flexible, |size| rest < size).then_some((member, inner, rest))
    });
    // Of those that overlap, the likeliest to be no padding and no empty base class.
    holders.rev().max_by_key(|(_, inner, _)| {
        let tag = inner.underlying().tag();
        let is_bytes =
            tag == gimli::DW_TAG_array_type && inner.underlying().type_of().and_then(|e| e.size()) == Some(1);
        (is_lock_type(inner), !is_bytes, inner.size())
    })
}
