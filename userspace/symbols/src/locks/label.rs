//! The name of a user lock, and the id that follows from it.

use crate::cache::Cache;
use crate::classify::FutexWait;
use crate::image::Image;
use lockscope_model::{FileAddress, LockId, LockIdentity, Space, Text};
use std::sync::Arc;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedLock {
    pub identity: Arc<LockIdentity>,
    /// `None` for a lone static lock, and where the lock's address is not known.
    pub instance: Option<Text>,
    pub members: Option<u32>,
}

/// A name, and the words that its id is hashed from.
#[derive(Clone)]
pub struct Label {
    pub name: String,
    pub parts: Vec<String>,
    pub stable: bool,
}

impl Label {
    /// A program's file name is no part of an id: two builds under comparison rarely have the same one.
    pub fn new(name: String, image: &Image) -> Self {
        let parts = [name.as_str()].into_iter().chain(image.library()).map(str::to_owned).collect();
        Self { name, parts, stable: true }
    }

    pub fn fixed(name: String) -> Self {
        Self { parts: vec![name.clone()], name, stable: true }
    }

    /// Sets it apart by something that a rebuild may change.
    pub fn qualify(&mut self, detail: &str) {
        self.name = format!("{}@{detail}", self.name);
        self.parts.push(detail.to_owned());
        self.stable = false;
    }

    pub fn id(&self) -> LockId {
        LockId::of(Space::User, &self.parts.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn identity(&self, wait: FutexWait, address: Option<FileAddress>) -> Arc<LockIdentity> {
        let (name, FutexWait { kind, role, .. }) = (self.name.as_str().into(), wait);
        Arc::new(LockIdentity {
            id: self.id(),
            id_stable: self.stable,
            name,
            space: Space::User,
            kind,
            role,
            address,
        })
    }
}

/// Which program first used each id, so that another program's variable of the same name gets its own row.
#[derive(Default)]
pub struct Owners(Cache<LockId, Text, 16384>);

impl Owners {
    pub fn claim(&mut self, label: &mut Label, image: &Image) {
        let program = image.file_name();
        if image.library().is_none() && *self.0.get_or_insert_with(label.id(), || program.into()) != *program
        {
            label.qualify(program);
        }
    }
}
