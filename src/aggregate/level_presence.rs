//! Finds the levels of factors that remain after incomplete rows are dropped.

use crate::column::RowSelection;
use crate::error::Result;
use crate::memory;
use crate::numeric::BLOCK_ROWS;
use crate::parallel::{check_interrupt, split_range};
use crate::scan::block::Block;
use crate::scan::plan::Plan;

/// For each of `factors`, a pair of each row's code and the level count, returns whether each code occurs in a complete
/// row. Loads only the blocks that contain a code not yet seen.
pub fn find_present_codes(plan: &Plan, factors: &[(&[i32], usize)]) -> Result<Vec<Vec<bool>>> {
    let mut presence: Vec<Vec<bool>> =
        factors.iter().map(|&(_, level_count)| memory::allocate_zeroed(level_count)).collect();
    let mut unseen_count: usize = presence.iter().map(Vec::len).sum();
    let mut block = Block::<f64>::new(plan);
    for rows in split_range(0..plan.row_count(), BLOCK_ROWS) {
        if unseen_count == 0 {
            break;
        }
        let has_unseen_code = factors.iter().zip(&presence).any(|((codes, _), is_present)| {
            codes[rows.clone()].iter().fold(false, |any, &code| any | (is_present.get(code as usize) == Some(&false)))
        });
        if !has_unseen_code {
            continue;
        }
        check_interrupt()?;
        block.load(&RowSelection::Range(rows.clone()))?;
        for ((codes, _), is_present) in factors.iter().zip(&mut presence) {
            for (&code, &complete) in codes[rows.clone()].iter().zip(&block.filter.complete) {
                if complete != 0.0 {
                    let was_present = std::mem::replace(&mut is_present[code as usize], true);
                    unseen_count -= usize::from(!was_present);
                }
            }
        }
    }
    Ok(presence)
}
