//! Fallible allocation. Every allocation that grows with the rows, the levels or the square of the columns uses it.
//!
//! A failure unwinds, with no panic message, to the nearest [`catch_allocation_failure`], which turns it into
//! [`Error::OutOfMemory`]. Each binding and each thread has one, so the code between them needs no error path.

use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use bytemuck::Zeroable;
use hashbrown::HashMap;

use crate::allocator::restore_reserve;
use crate::error::{Error, Result};

/// The payload of the unwinding.
struct AllocationFailure;

#[cold]
fn raise_allocation_failure() -> ! {
    resume_unwind(Box::new(AllocationFailure))
}

/// Fails if an allocation has succeeded only by using up the allocator's reserve. A loop that makes many small
/// allocations calls it in each iteration.
#[inline]
pub fn check_reserve() {
    if !restore_reserve() {
        raise_allocation_failure()
    }
}

#[inline]
pub fn check_allocation<T, E>(allocation: std::result::Result<T, E>) -> T {
    check_reserve();
    allocation.unwrap_or_else(|_| raise_allocation_failure())
}

/// Runs `body`, and returns a failed allocation in it as an error. Other panics pass through.
pub fn catch_allocation_failure<T>(body: impl FnOnce() -> T) -> Result<T> {
    if !restore_reserve() {
        return Err(Error::OutOfMemory);
    }
    // What `body` was building is dropped by the unwinding, so no broken invariant is observable afterwards.
    catch_unwind(AssertUnwindSafe(body))
        .map_err(|payload| if payload.is::<AllocationFailure>() { Error::OutOfMemory } else { resume_unwind(payload) })
}

/// Fails unless `byte_count` bytes could be allocated now. For a library that allocates them infallibly.
pub fn require_bytes(byte_count: usize) {
    std::hint::black_box(with_capacity::<u8>(byte_count));
}

#[inline]
pub fn reserve<T>(vector: &mut Vec<T>, additional: usize) {
    if vector.capacity() - vector.len() < additional {
        check_allocation(vector.try_reserve(additional));
    }
}

/// Reserves capacity for one more entry.
#[inline]
pub fn reserve_entry<K: Eq + Hash, V>(map: &mut HashMap<K, V>) {
    if map.len() == map.capacity() {
        check_allocation(map.try_reserve(1));
    }
}

#[inline]
pub fn insert<K: Eq + Hash, V>(map: &mut HashMap<K, V>, key: K, value: V) {
    reserve_entry(map);
    map.insert(key, value);
}

pub fn with_capacity<T>(capacity: usize) -> Vec<T> {
    let mut vector = Vec::new();
    reserve(&mut vector, capacity);
    vector
}

/// The system maps the pages of a large vector only when they are first written.
pub fn allocate_zeroed<T: Zeroable>(len: usize) -> Vec<T> {
    check_allocation(bytemuck::try_zeroed_vec(len))
}

pub fn allocate_filled<T: Clone>(value: T, len: usize) -> Vec<T> {
    let mut vector = with_capacity(len);
    vector.resize(len, value);
    vector
}

pub fn copy_slice<T: Clone>(items: &[T]) -> Vec<T> {
    let mut vector = with_capacity(items.len());
    vector.extend_from_slice(items);
    vector
}

#[inline]
pub fn push<T>(vector: &mut Vec<T>, item: T) {
    reserve(vector, 1);
    vector.push(item);
}

#[inline(always)]
pub fn extend<T>(vector: &mut Vec<T>, items: impl IntoIterator<Item = T>) {
    let items = items.into_iter();
    let (minimum, maximum) = items.size_hint();
    reserve(vector, minimum);
    if maximum == Some(minimum) { vector.extend(items) } else { items.for_each(|item| push(vector, item)) }
}

#[inline(always)]
pub fn collect<T>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut vector = Vec::new();
    extend(&mut vector, items);
    vector
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oversized_allocation_is_an_error_and_the_next_allocation_succeeds() {
        assert!(matches!(catch_allocation_failure(|| allocate_zeroed::<f64>(1 << 56)), Err(Error::OutOfMemory)));
        assert!(matches!(catch_allocation_failure(|| collect(0..1u64 << 56)), Err(Error::OutOfMemory)));
        assert_eq!(catch_allocation_failure(|| collect((0..6).filter(|i| i % 2 == 1))).unwrap(), [1, 3, 5]);
    }
}
