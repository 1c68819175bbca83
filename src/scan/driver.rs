//! Parallel passes over the rows of a plan. Each chunk of rows has a separate [`Block`].

use std::ops::Range;

use super::block::Block;
use super::plan::Plan;
use super::statistics::ScanStatistics;
use crate::error::Result;
use crate::memory;
use crate::numeric::{BLOCK_ROWS, Real};
use crate::parallel::{self, Cost};

/// Runs `scan_chunk` on each chunk of the plan's rows, and merges the results in row order.
pub fn scan_parallel<T: Real, A: Send>(
    plan: &Plan,
    cost: Cost,
    scan_chunk: impl Fn(&mut Block<T>, Range<usize>) -> Result<A> + Sync,
    mut merge: impl FnMut(&mut A, A) + Send,
) -> Result<(A, ScanStatistics)> {
    parallel::reduce(
        cost.split(plan.row_count()),
        |rows| {
            let mut block = Block::new(plan);
            let result = scan_chunk(&mut block, rows)?;
            Ok((result, block.filter.statistics))
        },
        |total, partial| {
            merge(&mut total.0, partial.0);
            total.1.merge(partial.1);
        },
    )
}

/// A pass that computes only the statistics.
pub fn count_rows(plan: &Plan) -> Result<ScanStatistics> {
    let scan_chunk = |block: &mut Block<f64>, rows: Range<usize>| block.for_each_block(rows, |_, _| Ok(()));
    let ((), statistics) = scan_parallel(plan, plan.estimate_linear_cost(), scan_chunk, |(), ()| {})?;
    Ok(statistics)
}

/// Returns a row-major array of `width` values for each row. `fill_block` receives each loaded block, a scratch column
/// and the block's rows of the array, which are zero.
pub fn fill_rows<T: Real, V: Real>(
    plan: &Plan,
    cost: Cost,
    width: usize,
    fill_block: impl Fn(&mut Block<T>, &mut [f64; BLOCK_ROWS], &mut [V]) -> Result<()> + Sync,
) -> Result<(Vec<V>, ScanStatistics)> {
    let mut output: Vec<V> = memory::allocate_zeroed(plan.row_count() * width);
    if output.is_empty() {
        return Ok((output, count_rows(plan)?));
    }
    let chunk_size = cost.compute_chunk_size(plan.row_count());
    let fill_chunk = |(chunk_index, chunk_output): (usize, &mut [V])| -> Result<ScanStatistics> {
        let mut block = Block::<T>::new(plan);
        let mut scratch = [0.0; BLOCK_ROWS];
        let chunk_start = chunk_index * chunk_size;
        block.for_each_block(chunk_start..chunk_start + chunk_output.len() / width, |block, first_row| {
            let block_output = &mut chunk_output[(first_row - chunk_start) * width..][..block.row_count * width];
            fill_block(block, &mut scratch, block_output)
        })?;
        Ok(block.filter.statistics)
    };
    let chunks = output.chunks_mut(chunk_size * width).enumerate();
    let statistics = parallel::reduce(chunks, fill_chunk, ScanStatistics::merge)?;
    Ok((output, statistics))
}
