//! Vectors: immutable, cheap to clone, and wiped when the last clone is dropped.

use std::fmt;
use std::sync::Arc;

use warpseal_core::arithmetic::{Element, Group};
use warpseal_core::{Error, Results, Tier};
use warpseal_gpu::arithmetic::Vector as DeviceVector;

use super::handle::Place;
use super::{Arithmetic, Context};
use crate::gpu::health::Term;

macro_rules! typed_vector {
    ($(#[$about:meta])* $name:ident, $(#[$reading:meta])* read) => {
        $(#[$about])*
        ///
        /// It is immutable and cheap to clone, and is wiped when the last clone is dropped.
        #[derive(Clone)]
        pub struct $name(pub(super) Vector);

        impl $name {
            /// The number of items, those that have failed among them.
            pub fn len(&self) -> usize {
                self.0.len
            }

            /// Whether there are no items.
            pub fn is_empty(&self) -> bool {
                self.0.len == 0
            }

            /// Its group.
            pub fn group(&self) -> Group {
                self.0.group
            }

            /// The tier whose memory holds the vector.
            pub fn tier(&self) -> Tier {
                if self.0.place() == Place::Cpu { Tier::Cpu } else { Tier::Gpu }
            }

            $(#[$reading])*
            ///
            /// The values are wiped when their last user drops them. If the vector's GPU has left
            /// service since, they are lost, and this fails with [`Error::NoGpu`].
            pub fn read(&self) -> Result<Results, Error> {
                self.0.read()
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                let (len, group, tier) = (self.len(), self.group(), self.tier());
                write!(f, "{}({len} of {group}, {tier})", stringify!($name))
            }
        }
    };
}

typed_vector! {
    /// A vector of points of a curve, which may be infinity.
    Points,
    /// Each item's status, and its point, uncompressed. Infinity has the status `Ok`, and zeros in
    /// place of the tag and both coordinates.
    read
}

typed_vector! {
    /// A vector of integers below a group's order.
    Scalars,
    /// Each item's status, and its value as it was loaded.
    read
}

typed_vector! {
    /// A vector of integers modulo a curve's prime.
    FieldElements,
    /// Each item's status, and its value: big-endian, and of the curve's width.
    read
}

#[derive(Clone)]
pub(super) struct Vector {
    pub storage: Storage,
    pub context: Arc<Context>,
    pub group: Group,
    pub element: Element,
    pub len: usize,
}

#[derive(Clone)]
pub(super) enum Storage {
    Host(Results),
    /// A GPU's index, its service period, and the data. The data is lost when that period ends.
    Device(usize, Term, Arc<DeviceVector>),
}

impl Vector {
    pub fn new(handle: &Arithmetic, element: Element, len: usize, storage: Storage) -> Self {
        Self { storage, context: handle.context.clone(), group: handle.group, element, len }
    }

    pub fn place(&self) -> Place {
        match self.storage {
            Storage::Host(_) => Place::Cpu,
            Storage::Device(gpu, ..) => Place::Gpu(gpu),
        }
    }
}

/// Fails if the host has no memory for a vector, since a failed allocation would abort the process.
/// The check only reserves address space, and releases it again.
pub(super) fn check_memory(len: usize, value_len: usize) -> Result<(), Error> {
    let (bytes, mut storage) = (len * (value_len + 1), Vec::<u8>::new());
    let reserved = storage.try_reserve_exact(bytes);
    std::hint::black_box(storage);
    reserved.map_err(|_| {
        Error::System(format!("out of memory: a vector of {len} items needs {} MiB", bytes >> 20))
    })
}

impl Drop for Vector {
    fn drop(&mut self) {
        if let Storage::Device(.., on_device) = &self.storage
            && self.context.fork_guard.has_forked()
        {
            // The memory is the parent's to wipe.
            std::mem::forget(on_device.clone());
        }
    }
}
