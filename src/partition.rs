//! A stable counting sort of the rows by group.

use std::ops::Range;

use crate::error::Result;
use crate::memory;
use crate::numeric::BLOCK_ROWS;
use crate::numeric::simd::vectorized;
use crate::parallel;

const MIN_PARALLEL_ROWS: usize = 1 << 16;
const MAX_THREADS: usize = 4;

/// The row indices of each group, in ascending order.
pub struct Partition {
    /// The offset of each group in `rows`, followed by the length of `rows`.
    starts: Vec<usize>,
    rows: Vec<u32>,
}

impl Partition {
    /// Rows with a negative code are in no group.
    pub fn new(codes: &[i32], group_count: usize) -> Result<Self> {
        let mut starts = memory::allocate_zeroed::<usize>(group_count + 1);
        if is_sorted_and_nonnegative(codes) {
            (1..).zip(codes).for_each(|(end, &code)| starts[code as usize + 1] = end);
            (0..group_count).for_each(|group| starts[group + 1] = starts[group + 1].max(starts[group]));
            return Ok(Self { starts, rows: memory::collect(0..codes.len() as u32) });
        }
        codes.iter().filter(|&&code| code >= 0).for_each(|&code| starts[code as usize + 1] += 1);
        (0..group_count).for_each(|group| starts[group + 1] += starts[group]);
        let mut rows = memory::allocate_zeroed::<u32>(starts[group_count]);
        // Each thread reads all the codes and scatters the rows of one range of groups.
        let thread_count =
            if codes.len() < MIN_PARALLEL_ROWS { 1 } else { parallel::get_thread_count().min(MAX_THREADS) };
        let groups_per_thread = group_count.div_ceil(thread_count).max(1);
        let mut remaining = &mut rows[..];
        let tasks = parallel::split_range(0..group_count, groups_per_thread).map(|groups| {
            let row_count = starts[groups.end] - starts[groups.start];
            (remaining.split_off_mut(..row_count).expect("`rows` has an entry for each counted row"), groups)
        });
        let work = |(out, groups): (&mut [u32], Range<usize>)| {
            scatter_rows(codes, &starts, groups, out);
            Ok(())
        };
        parallel::reduce(tasks, work, |(), ()| {})?;
        Ok(Self { starts, rows })
    }

    /// The offset of the first row of `group` among the sorted rows.
    pub fn get_start(&self, group: usize) -> usize {
        self.starts[group]
    }

    pub fn get_rows(&self, group: usize) -> &[u32] {
        &self.rows[self.starts[group]..self.starts[group + 1]]
    }
}

/// False if `codes` is empty.
fn is_sorted_and_nonnegative(codes: &[i32]) -> bool {
    vectorized!(codes.windows(2).fold(codes.first() >= Some(&0), |is_sorted, pair| is_sorted & (pair[0] <= pair[1])))
}

/// Writes the indices of the rows whose code is in `groups` to `out`, sorted by group.
fn scatter_rows(codes: &[i32], starts: &[usize], groups: Range<usize>, out: &mut [u32]) {
    let mut cursors: Vec<u32> =
        memory::collect(starts[groups.clone()].iter().map(|start| (start - starts[groups.start]) as u32));
    let mut selected = [0u32; BLOCK_ROWS + 1];
    for (first_row, block_codes) in (0..).step_by(BLOCK_ROWS).zip(codes.chunks(BLOCK_ROWS)) {
        let mut selected_count = 0;
        for (row, &code) in (first_row..).zip(block_codes) {
            selected[selected_count] = row;
            selected_count += usize::from((code as usize).wrapping_sub(groups.start) < groups.len());
        }
        for &row in &selected[..selected_count] {
            let cursor = &mut cursors[codes[row as usize] as usize - groups.start];
            out[*cursor as usize] = row;
            *cursor += 1;
        }
    }
}
