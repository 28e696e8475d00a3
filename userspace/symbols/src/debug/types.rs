//! Entries of `.debug_info`, across units and into a `dwz` supplement.

use super::reader::Reader;
use gimli::{AttributeValue, DebuggingInformationEntry, DwAt, DwTag, Reader as _, Unit, UnitHeader, UnitRef};
use std::sync::{Arc, OnceLock};

/// References in corrupt data can form a cycle.
pub const MAX_DEPTH: usize = 32;

type LazyUnit = OnceLock<Option<Box<Unit<Reader>>>>;

pub struct Units {
    sections: Arc<gimli::Dwarf<Reader>>,
    units: Vec<(UnitHeader<Reader>, LazyUnit)>,
    supplement: Option<Box<Units>>,
}

impl Units {
    pub fn new(sections: Arc<gimli::Dwarf<Reader>>) -> Self {
        let mut headers = sections.units();
        let units = std::iter::from_fn(|| headers.next().ok()?).map(|header| (header, OnceLock::new()));
        let supplement = sections.sup.clone().map(|sections| Box::new(Self::new(sections)));
        Self { units: units.collect(), sections, supplement }
    }

    /// Each is parsed anew and not kept, since a large program has thousands.
    pub fn for_each(&self, mut visit: impl FnMut(UnitRef<'_, Reader>)) {
        for unit in self.units.iter().filter_map(|(header, _)| self.sections.unit(header.clone()).ok()) {
            visit(unit.unit_ref(&self.sections));
        }
    }

    /// By its offset in the section.
    pub fn entry(&self, offset: usize) -> Option<Entry<'_>> {
        let before = self.units.partition_point(|(header, _)| header.offset().0 <= offset);
        let (header, unit) = self.units[..before].last()?;
        let unit = unit.get_or_init(|| self.sections.unit(header.clone()).ok().map(Box::new)).as_ref()?;
        let entry = unit.entry(gimli::UnitOffset(offset - header.offset().0)).ok()?;
        Some(Entry { units: self, unit: unit.unit_ref(&self.sections), entry })
    }
}

#[derive(Clone)]
pub struct Entry<'a> {
    units: &'a Units,
    pub unit: UnitRef<'a, Reader>,
    pub entry: DebuggingInformationEntry<Reader>,
}

impl Entry<'_> {
    pub fn tag(&self) -> DwTag {
        self.entry.tag()
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.entry.attr(name)?.udata_value()
    }

    pub fn name(&self) -> Option<String> {
        let name = self.unit.attr_string(self.entry.attr_value(gimli::DW_AT_name)?).ok()?;
        Some(name.to_string_lossy().ok()?.into_owned())
    }

    fn follow(&self, name: DwAt) -> Option<Self> {
        match self.entry.attr_value(name)? {
            AttributeValue::UnitRef(offset) => Some(Self { entry: self.unit.entry(offset).ok()?, ..*self }),
            AttributeValue::DebugInfoRef(offset) => self.units.entry(offset.0),
            AttributeValue::DebugInfoRefSup(offset) => self.units.supplement.as_ref()?.entry(offset.0),
            _ => None,
        }
    }

    /// Its own, or that of the declaration that it completes.
    pub fn type_of(&self) -> Option<Self> {
        let origin = |entry: &Self| {
            entry.follow(gimli::DW_AT_specification).or_else(|| entry.follow(gimli::DW_AT_abstract_origin))
        };
        std::iter::successors(Some(self.clone()), origin).take(4).find_map(|e| e.follow(gimli::DW_AT_type))
    }

    /// This type, then what each typedef or qualifier stands for.
    pub fn aliases(&self) -> impl Iterator<Item = Self> {
        use gimli::*;
        const TAGS: [DwTag; 5] = [
            DW_TAG_typedef,
            DW_TAG_const_type,
            DW_TAG_volatile_type,
            DW_TAG_atomic_type,
            DW_TAG_restrict_type,
        ];
        let next = |entry: &Self| TAGS.contains(&entry.tag()).then(|| entry.type_of())?;
        std::iter::successors(Some(self.clone()), next).take(MAX_DEPTH)
    }

    pub fn underlying(&self) -> Self {
        self.aliases().last().unwrap_or_else(|| self.clone())
    }

    pub fn children(&self) -> Vec<Self> {
        let mut found = Vec::new();
        if let Ok(mut tree) = self.unit.entries_tree(Some(self.entry.offset()))
            && let Ok(root) = tree.root()
        {
            let mut children = root.children();
            while let Ok(Some(child)) = children.next() {
                found.push(Self { entry: child.entry().clone(), ..*self });
            }
        }
        found
    }

    /// The length of each dimension of an array; `None` for a flexible one.
    pub fn dimensions(&self) -> Vec<Option<u64>> {
        let ranges = self.children().into_iter().filter(|child| child.tag() == gimli::DW_TAG_subrange_type);
        let length = |range: Self| {
            range
                .number(gimli::DW_AT_count)
                .or_else(|| range.number(gimli::DW_AT_upper_bound)?.checked_add(1))
        };
        ranges.map(length).collect()
    }

    pub fn size(&self) -> Option<u64> {
        let (mut element, mut count) = (self.underlying(), 1u64);
        for _ in 0..MAX_DEPTH {
            if element.tag() != gimli::DW_TAG_array_type {
                let pointer = (element.tag() == gimli::DW_TAG_pointer_type).then_some(8);
                return element.number(gimli::DW_AT_byte_size).or(pointer)?.checked_mul(count);
            }
            count = element.dimensions().into_iter().try_fold(count, |count, n| count.checked_mul(n?))?;
            element = element.type_of()?.underlying();
        }
        None
    }
}
