//! A block of rows of the model's columns, and the loop that every pass runs over the blocks.

use std::ops::Range;

use pulp::{Simd, WithSimd};

use super::centering::{Centering, EffectTable, compute_rounded_mean, replace_response_with_residual, subtract_shift};
use super::checksum_kernel::ChecksumKernel;
use super::plan::{CONSTANT_SLOT, Plan, RESPONSE_SLOT};
use super::row_filter::RowFilter;
use crate::column::RowSelection;
use crate::column::encode::to_small_integer;
use crate::error::Result;
use crate::expression::evaluation::NodeValues;
use crate::memory;
use crate::numeric::level_table::{PREFETCH_DISTANCE, add_row, get_table_width, prefetch_row, with_width};
use crate::numeric::simd::{get_instruction_set, prefetch, vectorized};
use crate::numeric::transpose::transpose;
use crate::numeric::{BLOCK_ROWS, ColumnBuffer, ColumnView, ROW_ALIGNMENT, Real};
use crate::parallel::{check_interrupt, split_range};

/// The approximate number of operations on whole columns of a block between two checks for an interrupt.
const OPERATIONS_PER_INTERRUPT_CHECK: usize = 1 << 14;

pub struct Block<'a, T> {
    pub plan: &'a Plan,
    pub values: NodeValues<'a, T>,
    pub filter: RowFilter,
    /// The dense slots, then the value of each sparse term. Zero in incomplete rows and in padding rows.
    pub columns: ColumnBuffer<T>,
    /// For each sparse term, the slot of each row. A row without one has the value zero in `CONSTANT_SLOT`.
    pub sparse_slots: Vec<[u32; BLOCK_ROWS]>,
    /// The memory of the next block, as the addresses of ranges of one block of doubles. `load` prefetches the first
    /// half of each range and the kernels the second, so that memory transfers overlap both.
    pub prefetch_addresses: Vec<usize>,
    /// Whether the kernel runs for so long that it should prefetch both halves.
    pub has_long_kernel: bool,
    pub row_count: usize,
    /// Scratch space for the block's absorbed effects: row-major, then column-major. Allocated on first use.
    effect_buffer: Vec<f64>,
    /// For each variable that `load` writes to a dense column, its slot.
    variable_slots: Vec<Option<usize>>,
    /// For each dense slot, the shift that `load` subtracts: the one last used. NaN if `load` does not fill the slot.
    applied_shifts: Vec<f64>,
    /// Whether `columns` is unchanged since `load`.
    is_unmodified: bool,
}

impl<'a, T: Real> Block<'a, T> {
    pub fn new(plan: &'a Plan) -> Self {
        let layout = &*plan.layout;
        let mut node_slots = vec![None; plan.program.node_count()];
        // `load` subtracts the shift in double precision only.
        if !T::EXTENDED {
            (RESPONSE_SLOT..).zip(&layout.dense).for_each(|(slot, &node)| node_slots[node] = Some(slot));
        }
        let variable_slots: Vec<Option<usize>> = layout.variables.iter().map(|&node| node_slots[node]).collect();
        let mut applied_shifts = vec![f64::NAN; plan.dense_slot_count()];
        variable_slots.iter().flatten().for_each(|&slot| applied_shifts[slot] = 0.0);
        Self {
            plan,
            values: NodeValues::new(&plan.program),
            filter: RowFilter::default(),
            columns: ColumnBuffer::new(plan.dense_slot_count() + layout.sparse.len(), plan.row_count()),
            sparse_slots: memory::allocate_zeroed(layout.sparse.len()),
            prefetch_addresses: Vec::new(),
            has_long_kernel: false,
            row_count: 0,
            effect_buffer: Vec::new(),
            variable_slots,
            applied_shifts,
            is_unmodified: false,
        }
    }

    pub fn get_padded_row_count(&self) -> usize {
        self.row_count.next_multiple_of(ROW_ALIGNMENT)
    }

    /// Evaluates the variables for `rows`, and applies the row filter.
    pub fn load(&mut self, rows: &RowSelection) -> Result<()> {
        self.row_count = rows.row_count();
        self.values.evaluate(rows);
        let first_row = if self.row_count > 0 { rows.get_row_index(0) } else { 0 };
        let arch = get_instruction_set().arch;
        // A batch with a `BatchChecksum` does not need the checksum of its variables.
        let is_all_finite = if self.plan.checksums.is_empty() {
            arch.dispatch(LoadVariables::<T, true> { block: self, first_row })
        } else {
            arch.dispatch(LoadVariables::<T, false> { block: self, first_row })
        };
        self.is_unmodified = true;
        self.filter.apply(self.plan, &self.values, rows, is_all_finite)
    }

    /// Loads each block of `rows` in order, and calls `visit` with it and the index of its first row.
    pub fn for_each_block(
        &mut self,
        rows: Range<usize>,
        mut visit: impl FnMut(&mut Self, usize) -> Result<()>,
    ) -> Result<()> {
        let plan = self.plan;
        let operation_count = plan.slot_count().pow(2).max(plan.program.node_count());
        let blocks_per_check = (OPERATIONS_PER_INTERRUPT_CHECK / operation_count).max(1);
        for (block_index, block_rows) in split_range(rows, plan.program.block_rows).enumerate() {
            if (block_index + 1) % blocks_per_check == 0 {
                check_interrupt()?;
            }
            plan.program.collect_prefetch_addresses(block_rows.end, &mut self.prefetch_addresses);
            self.load(&RowSelection::Range(block_rows.clone()))?;
            plan.checksums.iter().for_each(|checksum| checksum.hash_block_at(block_rows.start));
            visit(self, block_rows.start)?;
        }
        Ok(())
    }

    /// A shift near the mean of each dense column, or `None` if this block has no used row.
    pub fn estimate_shift(&self) -> Option<Vec<f64>> {
        let row_count = self.row_count;
        let mut weights = [0.0; BLOCK_ROWS];
        weights[..row_count].copy_from_slice(&self.filter.weights[..row_count]);
        let used_count = weights[..row_count].iter().filter(|&&weight| weight > 0.0).count();
        if used_count == 0 {
            return None;
        }
        let mut shift = vec![0.0; self.plan.slot_count()];
        let mut values = [0.0; BLOCK_ROWS];
        for (slot_shift, &node) in shift[RESPONSE_SLOT..].iter_mut().zip(&self.plan.layout.dense) {
            values[..row_count].copy_from_slice(self.values.get(node).hi);
            *slot_shift = compute_rounded_mean(&values[..row_count.next_multiple_of(8)], &weights, used_count);
        }
        Some(shift)
    }

    /// Fills `columns` and `sparse_slots` from the loaded variables, with `centering` subtracted.
    pub fn apply_centering(&mut self, centering: &Centering) {
        self.fill_shifted_columns(&centering.shift);
        // Double precision may sum the tables first; extended precision subtracts each one exactly.
        for tables in centering.effects.chunks(if T::EXTENDED { 1 } else { usize::MAX }) {
            self.subtract_effects(tables);
        }
        if let Some(coefficients) = &centering.coefficients {
            let dense_slot_count = self.plan.dense_slot_count();
            let complete = &self.filter.complete[..self.row_count];
            replace_response_with_residual(
                &mut self.columns,
                dense_slot_count,
                &self.sparse_slots,
                complete,
                coefficients,
            );
        }
    }

    #[inline(always)]
    fn fill_shifted_columns(&mut self, shifts: &[f64]) {
        let plan = self.plan;
        let layout = &*plan.layout;
        let dense_slot_count = plan.dense_slot_count();
        let row_count = self.row_count;
        let padded_row_count = self.get_padded_row_count();
        let values = &self.values;
        let columns = &mut self.columns;
        let applied_shifts = &mut self.applied_shifts;
        let complete = &self.filter.complete[..row_count];
        let is_all_complete = self.filter.is_all_complete;
        let is_reusable = std::mem::take(&mut self.is_unmodified) && is_all_complete;
        vectorized!({
            columns.column_mut(CONSTANT_SLOT, row_count).update(|row, _| complete[row].into());
            for (slot, &node) in (RESPONSE_SLOT..).zip(&layout.dense) {
                let shift = shifts[slot];
                if is_reusable && applied_shifts[slot] == shift {
                    continue;
                }
                applied_shifts[slot] = if applied_shifts[slot].is_nan() { f64::NAN } else { shift };
                let input = values.get(node).first(row_count);
                let mut output = columns.column_mut(slot, row_count);
                if is_all_complete {
                    output.update(
                        #[inline(always)]
                        |row, _| subtract_shift(input.get(row), shift),
                    );
                } else {
                    output.update(
                        #[inline(always)]
                        |row, _| if complete[row] == 0.0 { T::ZERO } else { subtract_shift(input.get(row), shift) },
                    );
                }
            }
            for (term_index, (term, slots)) in layout.sparse.iter().zip(&mut self.sparse_slots).enumerate() {
                let input_slots = &values.get(term.slot_node).hi[..row_count];
                let input = values.get(term.value_node).first(row_count);
                let has_entry = |row: usize| (complete[row] != 0.0) & (input_slots[row] >= 0.0);
                for (row, slot) in slots[..row_count].iter_mut().enumerate() {
                    *slot = if has_entry(row) { to_small_integer(input_slots[row]) as u32 } else { 0 };
                }
                let mut output = columns.column_mut(dense_slot_count + term_index, row_count);
                output.update(
                    #[inline(always)]
                    |row, _| if has_entry(row) { subtract_shift(input.get(row), 0.0) } else { T::ZERO },
                );
            }
        });
        if row_count < padded_row_count {
            for column in 0..dense_slot_count + layout.sparse.len() {
                columns.column_mut(column, padded_row_count).clear_from(row_count);
            }
        }
    }

    /// Subtracts from each complete row the sum of the rows of `tables` at its levels.
    fn subtract_effects(&mut self, tables: &[EffectTable]) {
        let slot_count = self.plan.slot_count();
        let row_count = self.row_count;
        let width = get_table_width(slot_count);
        if self.effect_buffer.is_empty() {
            self.effect_buffer = memory::allocate_zeroed(2 * width * BLOCK_ROWS);
        }
        let (row_major, column_major) = self.effect_buffer.split_at_mut(width * BLOCK_ROWS);
        row_major[..width * row_count].fill(0.0);
        for effect_table in tables {
            let table: &[f64] = &effect_table.values;
            let levels = self.values.get(self.plan.layout.effects[effect_table.effect_index]).hi;
            let needs_prefetch = table.len() > 1 << 16;
            with_width!(
                width,
                for row in (0..row_count).filter(|&row| self.filter.complete[row] != 0.0) {
                    if needs_prefetch && let Some(&later_level) = levels.get(row + PREFETCH_DISTANCE) {
                        prefetch_row(table, to_small_integer(later_level) as usize, width, width);
                    }
                    add_row(
                        &mut row_major[row * width..][..width],
                        &table[to_small_integer(levels[row]) as usize * width..][..width],
                    );
                }
            );
        }
        transpose(row_major, width, column_major, BLOCK_ROWS, row_count, width);
        vectorized!(for slot in RESPONSE_SLOT..slot_count {
            let effects = &column_major[slot * BLOCK_ROWS..][..row_count];
            self.columns.column_mut(slot, row_count).update(
                #[inline(always)]
                |row, value| subtract_shift(value, effects[row]),
            );
        })
    }

    /// Multiplies each row by its entry of `factors`.
    pub fn scale_rows(&mut self, factors: &[T]) {
        let factors = &factors[..self.row_count];
        let column_count = self.plan.dense_slot_count() + self.sparse_slots.len();
        vectorized!(for column in 0..column_count {
            self.columns.column_mut(column, factors.len()).update(
                #[inline(always)]
                |row, value| value * factors[row],
            );
        })
    }

    /// Multiplies each row by `compute_factor(weight)`, if the model has weights.
    #[inline(always)]
    pub fn apply_weights(&mut self, compute_factor: impl Fn(T) -> T) {
        if self.plan.layout.weights.is_some() {
            let mut factors = [T::ZERO; BLOCK_ROWS];
            vectorized!(for (factor, &weight) in factors.iter_mut().zip(&self.filter.weights[..self.row_count]) {
                *factor = compute_factor(weight.into());
            });
            self.scale_rows(&factors);
        }
    }

    /// Calls `visit` with the slot and the value of each entry of `row`. Values in the same slot are additive.
    #[inline(always)]
    pub fn for_each_entry(&self, row: usize, mut visit: impl FnMut(usize, T)) {
        (0..self.plan.dense_slot_count())
            .for_each(|slot| visit(slot, self.columns.column(slot, self.row_count).get(row)));
        self.iter_sparse_terms().for_each(|(slots, values)| visit(slots[row] as usize, values.get(row)));
    }

    /// Each sparse term's slots and values.
    pub fn iter_sparse_terms(&self) -> impl Iterator<Item = (&[u32], ColumnView<'_, T>)> + Clone {
        (self.plan.dense_slot_count()..)
            .zip(&self.sparse_slots)
            .map(|(column, slots)| (&slots[..self.row_count], self.columns.column(column, self.row_count)))
    }
}

/// Runs the [`ChecksumKernel`] over the variables of a block, which writes them to its columns.
struct LoadVariables<'a, 'b, T, const HAS_CHECKSUM: bool> {
    block: &'a mut Block<'b, T>,
    first_row: usize,
}

impl<T: Real, const HAS_CHECKSUM: bool> WithSimd for LoadVariables<'_, '_, T, HAS_CHECKSUM> {
    /// Whether all the values were finite.
    type Output = bool;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> bool {
        let Block {
            plan,
            values,
            filter,
            columns,
            prefetch_addresses,
            has_long_kernel,
            row_count,
            variable_slots,
            applied_shifts,
            ..
        } = self.block;
        let mut kernel = ChecksumKernel::<S, HAS_CHECKSUM>::new(simd);
        let stride = columns.stride;
        let output = &mut *columns.hi;
        let addresses = if *has_long_kernel { &[] } else { &prefetch_addresses[..] };
        for (variable, (&node, slot)) in plan.layout.variables.iter().zip(&*variable_slots).enumerate() {
            let input = values.get(node).hi;
            // A variable without a slot is written to the constant's slot, which is overwritten later.
            let slot = slot.unwrap_or(CONSTANT_SLOT);
            let address = addresses.get(variable).copied().unwrap_or(input.as_ptr() as usize);
            kernel.add_variable(input, applied_shifts[slot], &mut output[slot * stride..][..stride], address);
        }
        for address in addresses.iter().skip(variable_slots.len()) {
            (0..*row_count * 4).step_by(64).for_each(|byte_offset| prefetch(address + byte_offset));
        }
        kernel.finish(self.first_row, &mut filter.statistics)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::numeric::DoubleDouble;
    use crate::scan::plan::SparseTerm;

    /// The response column, with its padding rows, after centering the only block of `plan`.
    fn compute_response<T: Real>(plan: &Plan, centering: &Centering) -> Vec<DoubleDouble> {
        let mut block = Block::<T>::new(plan);
        block.load(&RowSelection::Range(0..plan.row_count())).unwrap();
        block.apply_centering(centering);
        let response = block.columns.column(RESPONSE_SLOT, block.get_padded_row_count());
        (0..response.hi.len()).map(|row| response.get(row).to_double_double()).collect()
    }

    #[test]
    fn coefficients_replace_the_response_with_the_residual() {
        let mut plan = Plan::from_columns(&[
            vec![10.0, 20.0, 30.0, 40.0],
            vec![1.0, 2.0, f64::NAN, 4.0],
            vec![3.0, 4.0, 3.0, -1.0],
            vec![2.0, 3.0, 4.0, 5.0],
        ]);
        let layout = Arc::make_mut(&mut plan.layout);
        layout.dense.truncate(2);
        layout.sparse.push(SparseTerm { slot_node: 2, value_node: 3 });
        let mut centering = Centering::from_shift(vec![0.0, 8.0, 2.0, 0.0, 0.0]);
        centering.coefficients = Some([0.5, 0.0, 3.0, 1.0, -2.0].map(DoubleDouble::from).to_vec());
        let mut expected = [2.5, 17.5, 0.0, 25.5].map(DoubleDouble::from).to_vec();
        expected.resize(ROW_ALIGNMENT, DoubleDouble::ZERO);
        assert_eq!(compute_response::<f64>(&plan, &centering), expected);
        assert_eq!(compute_response::<DoubleDouble>(&plan, &centering), expected);
    }

    #[test]
    fn extended_residual_includes_the_low_part_of_the_coefficients() {
        let plan = Plan::from_columns(&[vec![3.0], vec![3.0]]);
        let slope = DoubleDouble { hi: 1.0, lo: f64::EPSILON / 256.0 };
        let mut centering = Centering::from_shift(vec![0.0; 3]);
        centering.coefficients = Some(vec![DoubleDouble::ZERO, DoubleDouble::ZERO, slope]);
        assert_eq!(compute_response::<DoubleDouble>(&plan, &centering)[0], DoubleDouble::from(-3.0 * slope.lo));
    }
}
