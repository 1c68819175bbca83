//! Threads and interruption.
//!
//! Work is split into chunks by its size alone, and results merge in chunk order, so the bits of a result do not depend
//! on the number of threads. Each calling thread has a separate worker pool, so no caller waits for another's work, and
//! a forked child, which inherits no threads, starts a new pool.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder};

use crate::error::{Error, Result};
use crate::memory::{catch_allocation_failure, require_bytes};
use crate::numeric::BLOCK_ROWS;

const POLL_INTERVAL: Duration = Duration::from_millis(40);
/// Twice the default stack size of a thread.
const THREAD_BYTES: usize = 4 << 20;
const SPIN_TIMEOUT: Duration = Duration::from_micros(100);

static THREAD_COUNT: AtomicUsize = AtomicUsize::new(1);

/// Returns an error if the user has interrupted the work. The calling thread polls it at most once per `POLL_INTERVAL`.
pub static INTERRUPT_HOOK: OnceLock<fn() -> Result<()>> = OnceLock::new();

thread_local! {
    static LAST_POLL: Cell<Option<Instant>> = const { Cell::new(None) };
    static THREAD_LIMIT: Cell<usize> = const { Cell::new(usize::MAX) };
    static WORKER_POOL: Cell<Option<WorkerPool>> = const { Cell::new(None) };
    /// Set on worker threads only.
    static CANCELLATION_FLAG: RefCell<Option<Arc<AtomicBool>>> = const { RefCell::new(None) };
}

struct WorkerPool {
    /// `None` if the system could not start the threads.
    pool: Option<ThreadPool>,
    process_id: u32,
}

impl WorkerPool {
    /// Takes this thread's cached pool if it has `worker_count` threads in this process, and otherwise builds one.
    fn acquire(worker_count: usize) -> Self {
        let process_id = std::process::id();
        let is_reusable = |cached: &Self| {
            cached.process_id == process_id
                && cached.pool.as_ref().is_some_and(|pool| pool.current_num_threads() == worker_count)
        };
        let build_pool = || {
            // A thread that has its stack, but no memory for its thread-local data, aborts the process.
            catch_allocation_failure(|| require_bytes(worker_count * THREAD_BYTES)).ok()?;
            ThreadPoolBuilder::new().num_threads(worker_count).thread_name(|_| "betahat".into()).build().ok()
        };
        WORKER_POOL.take().filter(is_reusable).unwrap_or_else(|| Self { pool: build_pool(), process_id })
    }
}

impl Drop for WorkerPool {
    fn drop(&mut self) {
        if self.process_id != std::process::id() {
            // Stopping the pool takes locks, which the parent's threads may have held at the fork.
            std::mem::forget(self.pool.take());
        }
    }
}

pub fn set_thread_count(thread_count: usize) {
    THREAD_COUNT.store(thread_count.max(1), Relaxed);
}

/// Limits the threads of the work that this thread starts, for callers that run several passes concurrently. Returns
/// the previous limit.
pub fn limit_threads(thread_count: usize) -> usize {
    THREAD_LIMIT.replace(thread_count.max(1))
}

pub fn get_thread_count() -> usize {
    THREAD_COUNT.load(Relaxed).min(THREAD_LIMIT.get())
}

/// Fails once the user has interrupted the work. Costs one read of the clock.
pub fn check_interrupt() -> Result<()> {
    if let Some(is_cancelled) = CANCELLATION_FLAG.with_borrow(|flag| flag.as_ref().map(|flag| flag.load(Relaxed))) {
        return if is_cancelled { Err(Error::Interrupted(None)) } else { Ok(()) };
    }
    let now = Instant::now();
    if LAST_POLL.get().is_some_and(|last_poll| now - last_poll < POLL_INTERVAL) {
        return Ok(());
    }
    LAST_POLL.set(Some(now));
    INTERRUPT_HOOK.get().map_or(Ok(()), |hook| hook())
}

/// The estimated run time of a parallel loop, in nanoseconds.
#[derive(Clone, Copy)]
pub struct Cost {
    /// The time to process one row.
    pub row: f64,
    /// The time to set up and merge one chunk.
    pub chunk: f64,
}

impl Cost {
    pub fn per_row(row: f64) -> Self {
        Self { row, chunk: 0.0 }
    }

    /// The rows in a chunk, a multiple of `BLOCK_ROWS`. The target chunk count is a power of two that trades the
    /// overhead of each chunk against load balance.
    pub fn compute_chunk_size(self, row_count: usize) -> usize {
        let total_time = self.row * row_count as f64;
        let chunk_count =
            if total_time < 80e3 { 1.0 } else { (total_time / (self.chunk + 5e3)).sqrt().clamp(1.0, 1024.0) };
        row_count.div_ceil(1 << (chunk_count as usize).ilog2()).max(1).next_multiple_of(BLOCK_ROWS)
    }

    /// Splits `0..row_count` into at least one chunk, even if `row_count` is zero.
    pub fn split(self, row_count: usize) -> impl ExactSizeIterator<Item = Range<usize>> + Send {
        split_range(0..row_count, self.compute_chunk_size(row_count))
    }
}

/// Splits `range` into chunks of `chunk_size`. An empty range gives one empty chunk.
pub fn split_range(
    range: Range<usize>,
    chunk_size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> + Send + Clone {
    let Range { start, end } = range;
    let chunk_count = (end - start).div_ceil(chunk_size).max(1);
    (0..chunk_count).map(move |i| start + i * chunk_size..end.min(start + (i + 1) * chunk_size))
}

/// Merges results in index order, and buffers those that arrive early.
struct OrderedMerger<A, M> {
    pending: BTreeMap<usize, Result<A>>,
    next_index: usize,
    total: Option<Result<A>>,
    merge: M,
}

impl<A, M: FnMut(&mut A, A)> OrderedMerger<A, M> {
    fn add_result(&mut self, index: usize, result: Result<A>) {
        self.pending.insert(index, result);
        while let Some(result) = self.pending.remove(&self.next_index) {
            self.next_index += 1;
            match (&mut self.total, result) {
                (Some(Ok(total)), Ok(partial)) => {
                    if let Err(error) = catch_allocation_failure(|| (self.merge)(total, partial)) {
                        self.total = Some(Err(error));
                    }
                }
                (Some(Err(_)), _) => {}
                (total, result) => *total = Some(result),
            }
        }
    }
}

/// Runs `work` on each of `items`, of which there is at least one, and merges the results in order. If several items
/// fail, returns the error of the first.
pub fn reduce<I: Send, A: Send>(
    mut items: impl ExactSizeIterator<Item = I> + Send,
    work: impl Fn(I) -> Result<A> + Sync,
    mut merge: impl FnMut(&mut A, A) + Send,
) -> Result<A> {
    let worker_count = get_thread_count().min(items.len()).saturating_sub(1);
    // A call on a worker thread runs serially.
    let is_parallel = worker_count > 0 && CANCELLATION_FLAG.with_borrow(Option::is_none);
    let workers = is_parallel.then(|| WorkerPool::acquire(get_thread_count() - 1));
    let Some(pool) = workers.as_ref().and_then(|workers| workers.pool.as_ref()) else {
        let mut total = work(items.next().expect("at least one item"))?;
        for item in items {
            check_interrupt()?;
            merge(&mut total, work(item)?);
        }
        return Ok(total);
    };
    let queue = Mutex::new(items.enumerate());
    let merger = Mutex::new(OrderedMerger { pending: BTreeMap::new(), next_index: 0, total: None, merge });
    let has_failed = AtomicBool::new(false);
    let is_cancelled = Arc::new(AtomicBool::new(false));
    let drain_queue = || -> Result<()> {
        while !has_failed.load(Relaxed) {
            check_interrupt()?;
            let Some((index, item)) = queue.lock().unwrap().next() else { break };
            let result = catch_allocation_failure(|| work(item)).and_then(|result| result);
            if let Err(interrupted @ Error::Interrupted(_)) = result {
                return Err(interrupted);
            }
            has_failed.fetch_or(result.is_err(), Relaxed);
            merger.lock().unwrap().add_result(index, result);
        }
        Ok(())
    };
    let outcome = pool.in_place_scope(|scope| {
        // No message is sent: the channel disconnects when the last worker drops its sender.
        let (sender, receiver) = mpsc::channel::<()>();
        for _ in 0..worker_count {
            let sender = sender.clone();
            let is_cancelled = is_cancelled.clone();
            let drain_queue = &drain_queue;
            scope.spawn(move |_| {
                let _sender = sender;
                CANCELLATION_FLAG.set(Some(is_cancelled));
                // On a worker, the only error is the cancellation by the calling thread.
                let _ = drain_queue();
            });
        }
        drop(sender);
        let outcome = drain_queue().and_then(|()| wait_for_disconnect(&receiver));
        is_cancelled.store(outcome.is_err(), Relaxed);
        outcome
    });
    WORKER_POOL.set(workers);
    outcome?;
    merger.into_inner().unwrap().total.expect("the first item has a result")
}

/// Blocks until every sender of `receiver` has been dropped, or fails if the user interrupts.
fn wait_for_disconnect(receiver: &mpsc::Receiver<()>) -> Result<()> {
    // Spin first: waking from sleep takes longer than a worker needs for the last chunk of a small loop.
    let start_time = Instant::now();
    while start_time.elapsed() < SPIN_TIMEOUT && receiver.try_recv() == Err(mpsc::TryRecvError::Empty) {
        std::thread::yield_now();
    }
    while receiver.recv_timeout(POLL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout) {
        check_interrupt()?;
    }
    Ok(())
}

/// Calls `work(offset, chunk)` for each chunk of `chunk_size` elements of `out`, where `offset` is the chunk's start.
pub fn fill<T: Send>(
    out: &mut [T],
    chunk_size: usize,
    work: impl Fn(usize, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    reduce(out.chunks_mut(chunk_size).enumerate(), |(i, chunk)| work(i * chunk_size, chunk), |(), ()| {})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reduce_merges_in_order_and_reports_the_first_error() {
        set_thread_count(4);
        let merged = reduce(0..500usize, |i| Ok(vec![i]), |a, b| a.extend(b)).unwrap();
        assert_eq!(merged, (0..500).collect::<Vec<_>>());
        let check_row = |row| if row % 100 == 37 { Err(Error::NegativeWeight { row }) } else { Ok(()) };
        assert!(matches!(reduce(0..500usize, check_row, |(), ()| {}), Err(Error::NegativeWeight { row: 37 })));
    }

    #[test]
    fn chunks_cover_the_rows_and_start_on_block_boundaries() {
        for row_count in [0, 1, 255, 100_001, 10_000_000] {
            let chunks: Vec<_> = Cost::per_row(5.0).split(row_count).collect();
            assert_eq!(chunks.iter().map(Range::len).sum::<usize>(), row_count);
            assert!(chunks.iter().all(|chunk| chunk.start % BLOCK_ROWS == 0));
        }
    }
}
