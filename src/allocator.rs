//! The global allocator: the system's, with an emergency reserve and huge pages.
//!
//! Rust aborts the process when an ordinary allocation fails. Allocations that grow with the data go through
//! [`crate::memory`] and can fail safely, but they may leave no memory for the next small one. It then succeeds by
//! freeing the reserve, and [`restore_reserve`] reports the shortage at the next point where the caller can fail.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

/// Address space only: its pages are never touched.
const RESERVE_LAYOUT: Layout = Layout::new::<[u8; 8 << 20]>();

static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// Allocates the reserve if it has been freed. Returns whether it is allocated.
#[inline]
pub fn restore_reserve() -> bool {
    if !RESERVE.load(Relaxed).is_null() {
        return true;
    }
    // SAFETY: the layout's size is not zero.
    let block = unsafe { System.alloc(RESERVE_LAYOUT) };
    if !block.is_null() && RESERVE.compare_exchange(null_mut(), block, AcqRel, Acquire).is_err() {
        // SAFETY: another thread restored the reserve first, so nothing else refers to `block`.
        unsafe { System.dealloc(block, RESERVE_LAYOUT) };
    }
    !block.is_null()
}

/// Calls `allocate`, and if that returns null, frees the reserve and calls it again.
#[inline(always)]
fn allocate_with_reserve(allocate: impl Fn() -> *mut u8) -> *mut u8 {
    let block = allocate();
    if !block.is_null() {
        return block;
    }
    let reserve = RESERVE.swap(null_mut(), AcqRel);
    if reserve.is_null() {
        // Another thread may be about to free it.
        std::thread::sleep(std::time::Duration::from_millis(1));
    } else {
        // SAFETY: the swap gave this thread the only pointer to a block of this layout.
        unsafe { System.dealloc(reserve, RESERVE_LAYOUT) };
    }
    allocate()
}

/// Asks Linux to back a block of at least 4 MiB with huge pages, as numpy does. A page fault for each 4 KiB costs more
/// than the arithmetic that fills the page.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
fn advise_huge_pages(block: *mut u8, size: usize) -> *mut u8 {
    #[cfg(target_os = "linux")]
    if size >= 4 << 20 && !block.is_null() {
        let page_offset = block.align_offset(4096);
        // SAFETY: the range lies in the block that was just allocated, and this advice does not change its contents.
        unsafe { libc::madvise(block.add(page_offset).cast(), size - page_offset, libc::MADV_HUGEPAGE) };
    }
    block
}

// SAFETY: every call goes to the system allocator with its arguments unchanged. A failed call changes nothing, so it
// may be repeated.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is `System`'s.
        advise_huge_pages(allocate_with_reserve(|| unsafe { System.alloc(layout) }), layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is `System`'s.
        advise_huge_pages(allocate_with_reserve(|| unsafe { System.alloc_zeroed(layout) }), layout.size())
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is `System`'s.
        allocate_with_reserve(|| unsafe { System.realloc(block, layout, size) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is `System`'s.
        unsafe { System.dealloc(block, layout) }
    }
}
