//! What the symbol tables say about the code on a stack. No debug data is read.

use crate::cache::Cache;
use crate::fingerprints::Fingerprints;
use crate::image::{Image, Libc};
use crate::lock_code::Listing;
use crate::names::plain;
use crate::primitives::{InternalClass, Primitive, Rule, internal_class, is_lock_code};
use crate::space::AddressSpace;
use crate::wrappers::{Wrappers, takes_a_lock_by_name};
use lockscope_model::Text;
use rustc_hash::FxHashSet;
use std::sync::Arc;

/// The function around one address.
#[derive(Clone, Default)]
pub struct Function {
    /// `None` without a symbol.
    pub name: Option<Text>,
    pub start: Option<u64>,
    pub rule: Option<Rule>,
    pub internal_class: Option<InternalClass>,
    /// The class of the mutex that it takes itself.
    pub takes: Option<&'static str>,
    pub lock_code: bool,
    /// A lock function that the program has written itself, from atomic instructions.
    pub hand_made: bool,
    pub wrapper: bool,
    /// Part of a product's insides, which a report does not name as a caller.
    pub inner: bool,
    pub in_c_library: bool,
    pub libc: Option<Libc>,
}

impl Function {
    pub fn primitive(&self) -> Option<Primitive> {
        self.rule.map(|rule| rule.primitive)
    }

    /// Others that spin go on to sleep, and their spinning counts as the CPU time of that lock.
    pub fn may_spin(&self) -> bool {
        self.hand_made || self.primitive() == Some(Primitive::PthreadSpin)
    }

    pub fn is_raw_system_call(&self) -> bool {
        self.name.as_deref() == Some("syscall")
    }

    fn new(image: &Image, name: Option<String>, start: Option<u64>, wrappers: &Wrappers) -> Self {
        let Some(name) = name else {
            return Self {
                start,
                wrapper: start.is_some_and(|start| image.has_shape_of_wrapper(start)),
                ..Self::default()
            };
        };
        let path = plain(&name);
        // Without its underscores, the name of musl's own lock is too common for the list of primitives.
        let of_musl = (name == "__lock" && image.libc() == Some(Libc::Musl))
            .then_some(Rule { primitive: Primitive::Internal, class: None });
        Self {
            start,
            rule: of_musl.or_else(|| Rule::of(&path)).or_else(|| Rule::of_instance(&name)),
            internal_class: internal_class(&path),
            lock_code: of_musl.is_some() || is_lock_code(&path),
            wrapper: wrappers.contains(&name),
            name: Some(name.into()),
            ..Self::default()
        }
    }

    /// Adds what is known of the product that the file is.
    fn within(mut self, image: &Image, fingerprints: &mut Fingerprints) -> Self {
        let (Some(product), Some(start)) = (image.product, self.start) else { return self };
        let path = self.name.as_deref().map(plain).unwrap_or_default();
        self.inner = product.is_inner(&path);
        self.wrapper |= product.is_wrapper(&path);
        self.rule = product.primitives.find(&path).or(self.rule);
        if let Some(found) = self.rule.is_none().then(|| fingerprints.recognise(image, start)).flatten() {
            self.rule = product.primitives.find(&found.function).or_else(|| Rule::of(&found.function));
            self.takes = found.takes.as_deref();
            self.wrapper |= self.takes.is_none();
        }
        self.wrapper |= self.rule.is_some();
        self.lock_code |= self.primitive().is_some_and(Primitive::takes_a_lock);
        self
    }
}

/// One function of a stack.
pub struct Step<'a> {
    pub function: Arc<Function>,
    /// The file and the address in it, which for a return address is one byte earlier.
    pub place: Option<(&'a Arc<Image>, u64)>,
    /// The function left by a jump, and is known only from the call in the next step.
    pub jumped: bool,
}

impl Step<'_> {
    /// False where either place is not known.
    pub fn is_in_other_file_than(&self, other: &Self) -> bool {
        self.place.zip(other.place).is_some_and(|((one, _), (other, _))| !Arc::ptr_eq(one, other))
    }
}

pub struct Code {
    pub wrappers: Wrappers,
    pub fingerprints: Fingerprints,
    functions: Cache<(u64, u64), Arc<Function>, 32768>,
    callees: Cache<(u64, u64), Option<Arc<Function>>, 32768>,
}

impl Code {
    pub fn new(wrappers: Wrappers) -> Self {
        let (fingerprints, functions, callees) = Default::default();
        Self { wrappers, fingerprints, functions, callees }
    }

    pub fn forget_ended(&mut self, mapped: &FxHashSet<u64>) {
        self.functions.retain(|(image, _), _| mapped.contains(image));
        self.callees.retain(|(image, _), _| mapped.contains(image));
    }

    pub fn function(&mut self, image: &Image, address: u64) -> Arc<Function> {
        self.functions.get_or_insert_with((image.generation(), address), || {
            let name = image.function(address).map(|symbol| symbol.name());
            let mut function = Function::new(image, name, image.function_start(address), &self.wrappers)
                .within(image, &mut self.fingerprints);
            function.lock_code |= function.start.is_some_and(|start| image.is_lock_helper(start));
            function.hand_made = function.wrapper
                && !(function.lock_code || function.rule.is_some() || image.is_c_library())
                && function.name.as_deref().is_some_and(takes_a_lock_by_name)
                && function
                    .start
                    .and_then(|start| Listing::of(image, start))
                    .is_some_and(|it| it.retries_an_atomic());
            function.lock_code |= function.hand_made;
            Arc::new(Function { in_c_library: image.is_c_library(), libc: image.libc(), ..function })
        })
    }

    fn callee(&mut self, image: &Image, return_address: u64) -> Option<Arc<Function>> {
        self.callees.get_or_insert_with((image.generation(), return_address), || {
            let called = image.called_before(return_address)?;
            let in_c_library = image.is_c_library();
            Some(Arc::new(Function {
                in_c_library,
                libc: called.start.and(image.libc()),
                ..Function::new(image, called.name, called.start, &self.wrappers)
                    .within(image, &mut self.fingerprints)
            }))
        })
    }

    /// The functions of a stack from the innermost outwards, with those that left by a jump put back.
    pub fn steps<'a>(&mut self, space: &'a AddressSpace, addresses: &[u64]) -> Vec<Step<'a>> {
        let mut steps: Vec<Step<'a>> = Vec::with_capacity(addresses.len() + 2);
        for place in space.locate_stack(addresses) {
            if let (Some((image, at)), Some(inner)) = (place, steps.last())
                && let Some(mut callee) = self.callee(image, at.wrapping_add(1))
                && !is_same(&callee, image, inner)
            {
                if callee.start.is_none() && is_exported_by_c_library(&callee, inner) {
                    callee = Arc::new(Function { in_c_library: true, ..Function::clone(&callee) });
                }
                // A library's entry point, such as `free`, that jumped to its insides.
                if callee.start.is_none() && inner.function.inner {
                    callee = Arc::new(Function { inner: true, ..Function::clone(&callee) });
                }
                let place = callee.start.map(|start| (image, start));
                steps.push(Step { function: callee, place, jumped: true });
            }
            let function = place.map_or_else(Arc::default, |(image, at)| self.function(image, at));
            steps.push(Step { function, place, jumped: false });
        }
        steps
    }
}

fn is_exported_by_c_library(callee: &Function, inner: &Step<'_>) -> bool {
    let library = inner.place.filter(|_| inner.function.in_c_library);
    library.zip(callee.name.as_deref()).is_some_and(|((image, _), name)| image.elf.symbols().exports(name))
}

fn is_same(callee: &Function, image: &Arc<Image>, inner: &Step<'_>) -> bool {
    let same_file = inner.place.is_some_and(|(other, _)| Arc::ptr_eq(image, other));
    let names = callee.name.as_deref().zip(inner.function.name.as_deref());
    (same_file && callee.start.is_some() && callee.start == inner.function.start)
        || names.is_some_and(|(a, b)| a.trim_start_matches('_') == b.trim_start_matches('_'))
}

/// The C library function, such as `malloc`, that is taking a lock of its own here.
pub fn internal_user(steps: &[Step<'_>]) -> Option<usize> {
    const DEPTH: usize = 6;
    // In a static program, only the names tell the library from the rest.
    let in_library = |step: &&Step<'_>| step.function.in_c_library || step.function.libc.is_some();
    let library = steps.iter().take(DEPTH).take_while(in_library).count();
    let primitive = steps[..library].iter().find_map(|step| step.function.primitive());
    primitive.is_none_or(|primitive| primitive == Primitive::Internal).then_some(())?;
    steps[..library].iter().rposition(|step| step.function.internal_class.is_some())
}

/// The first function that is neither a wrapper nor part of what a wrapper or the C library called.
pub fn caller(steps: &[Step<'_>]) -> Option<usize> {
    let passes_on = |step: &Step<'_>| step.function.wrapper || step.function.in_c_library;
    let mut first = match steps {
        // In a stripped program, whatever makes a raw system call is the inside of some lock.
        [inner, outer, _, ..] if inner.function.is_raw_system_call() && outer.function.name.is_none() => 2,
        _ => internal_user(steps).map_or(0, |at| at + 1),
    };
    while let Some(at) = (first..steps.len()).find(|&at| !passes_on(&steps[at])) {
        // Functions with no symbol right under a primitive are its helpers.
        let named = (at..steps.len()).take(4).find(|&outer| steps[outer].function.name.is_some());
        let named = named.filter(|&outer| !steps[outer].is_in_other_file_than(&steps[at]));
        match named.and_then(|outer| Some((outer, steps[outer].function.primitive()?))) {
            Some((outer, primitive)) if primitive != Primitive::Once => first = outer + 1,
            _ => return Some(at),
        }
    }
    let of_product = steps.iter().rposition(|step| step.function.inner);
    of_product.or(steps.iter().position(|step| !step.function.wrapper)).or(steps.len().checked_sub(1))
}

/// The first function past the lock's own. It is the caller, unless a library takes the lock for that.
pub fn taker(steps: &[Step<'_>]) -> Option<usize> {
    let of_lock = |step: &Step<'_>| step.function.wrapper || step.function.lock_code;
    Some(steps[..caller(steps)?].iter().rposition(of_lock).map_or(0, |last| last + 1))
}

/// The caller, or else the first function beyond a product's insides, if the stack has one of use.
pub fn reported_caller(steps: &[Step<'_>]) -> Option<usize> {
    let first = caller(steps)?;
    if !steps[first].function.inner {
        return Some(first);
    }
    let beyond = (first..steps.len()).find(|&at| !steps[at].function.inner && !steps[at].function.wrapper);
    // Past a program's own code lies only the start of the thread.
    let in_program = steps[first].place.is_some_and(|(image, _)| image.library().is_none());
    let is_root = |step: &Step<'_>| {
        step.function.in_c_library || in_program && step.is_in_other_file_than(&steps[first])
    };
    beyond.filter(|&at| !is_root(&steps[at])).or(Some(first))
}
