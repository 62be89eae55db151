//! A list of secrets on the heap.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};

/// A list that never moves, and is wiped when it is dropped.
pub struct Wiped<T: Copy>(Vec<T>);

impl<T: Copy> Wiped<T> {
    /// An empty list that holds up to `capacity` values.
    pub fn with_capacity(capacity: usize) -> Self {
        Self(Vec::with_capacity(capacity))
    }

    /// Appends a value.
    ///
    /// # Panics
    /// If the list is full. Growing would leave a copy behind.
    #[inline(always)]
    pub fn push(&mut self, value: T) {
        assert!(self.0.len() < self.0.capacity());
        self.0.push(value);
    }

    /// Collects values whose number is known.
    pub fn of(values: impl ExactSizeIterator<Item = T>) -> Self {
        let mut list = Self::with_capacity(values.len());
        values.for_each(|value| list.push(value));
        list
    }
}

impl<T: Copy> Deref for Wiped<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: Copy> DerefMut for Wiped<T> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T: Copy> Drop for Wiped<T> {
    // `Zeroizing` writes a byte at a time, which takes as long as the signatures do.
    fn drop(&mut self) {
        self.0.clear();
        let memory = self.0.spare_capacity_mut();
        memory.fill(MaybeUninit::zeroed());
        zeroize::optimization_barrier(memory);
    }
}
