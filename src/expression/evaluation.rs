//! Binds a program to the columns of a batch, and evaluates its nodes for one block of rows.
//!
//! In extended precision a node's high part is exactly what double precision computes, so comparisons and missing
//! values do not depend on the precision. The low part carries the rounding errors of `+ - * /`.

use std::ops::Range;
use std::sync::Arc;

use super::operation::{Arithmetic, find_intervals, look_up_codes};
use super::program::{Node, Program};
use crate::column::{Column, RowSelection, Strided};
use crate::numeric::log::compute_logs;
use crate::numeric::simd::{get_lane_count, prefetch_far, vectorized};
use crate::numeric::transpose::transpose;
use crate::numeric::{BLOCK_ROWS, ColumnBuffer, ColumnView, Real, two_product, two_sum};

/// Fewer adjacent columns of a row-major array than this are read one at a time, not transposed together.
const MIN_INTERLEAVED_COLUMNS: usize = 4;
/// With at most this many interleaved columns, half a block and its transposed copy fit the first-level cache.
const MAX_HALF_BLOCK_COLUMNS: usize = 23;

/// A sequence of memory ranges, one for each block, each of at most `block_rows` doubles.
#[derive(Clone, Copy)]
struct PrefetchStream {
    address: usize,
    /// How far `address` advances with the first row of the block.
    bytes_per_row: usize,
}

/// A program with its input columns, and everything that depends on their memory layout.
pub struct BoundProgram {
    program: Arc<Program>,
    inputs: Vec<Arc<Column>>,
    /// Ranges of nodes that are adjacent columns of one row-major array.
    interleaved_columns: Vec<Range<usize>>,
    /// The other input nodes.
    standalone_columns: Vec<usize>,
    /// The streams at row 0. Empty if a column has several chunks, since its addresses are then not linear in the row.
    prefetch_streams: Vec<PrefetchStream>,
    pub row_count: usize,
    pub block_rows: usize,
}

impl BoundProgram {
    /// `Node::Input(index)` reads `inputs[index]`, which must have `row_count` rows. The inputs of unused nodes are
    /// ignored. The time taken is proportional to the number of inputs, not of nodes.
    pub fn new(program: Arc<Program>, inputs: Vec<Arc<Column>>, row_count: usize) -> Self {
        let input_count = program.input_nodes.len();
        let mut bound = Self {
            program,
            inputs,
            interleaved_columns: Vec::new(),
            standalone_columns: Vec::with_capacity(input_count),
            prefetch_streams: Vec::new(),
            row_count,
            block_rows: BLOCK_ROWS,
        };
        bound.group_input_nodes();
        // The transposition takes one more copy of the block, which should still fit the first-level cache.
        // Processors with narrower vectors have too little of it even for half a block.
        // The checksum of a pass depends on this choice, so neither the order of the nodes nor the contiguous inputs that
        // only some passes add may change it.
        let strided_count =
            bound.program.input_nodes.iter().filter(|&&node| bound.get_strided_doubles(node).is_some()).count();
        if (MIN_INTERLEAVED_COLUMNS..=MAX_HALF_BLOCK_COLUMNS).contains(&strided_count) && get_lane_count() == 8 {
            bound.block_rows = BLOCK_ROWS / 2;
        }
        if bound.standalone_columns.iter().all(|&node| bound.get_column(node).has_single_chunk()) {
            let mut streams = Vec::with_capacity(input_count);
            bound.for_each_prefetch_stream(0, |stream| streams.push(stream));
            bound.prefetch_streams = streams;
        }
        bound
    }

    /// Partitions the input nodes into `interleaved_columns` and `standalone_columns`.
    fn group_input_nodes(&mut self) {
        let mut group_size = 0;
        for &node in &self.program.input_nodes {
            assert_eq!(self.get_column(node).row_count(), self.row_count);
            group_size += 1;
            if self.is_interleaved_with_next(node) {
                continue;
            }
            let group = node + 1 - group_size..node + 1;
            if group_size >= MIN_INTERLEAVED_COLUMNS {
                self.interleaved_columns.push(group);
            } else {
                self.standalone_columns.extend(group);
            }
            group_size = 0;
        }
    }

    /// The data of `node`, if it may be a column of doubles in a row-major array.
    fn get_strided_doubles(&self, node: usize) -> Option<&Strided> {
        let &Node::Input(index) = self.program.nodes.get(node)? else { return None };
        self.inputs[index].as_doubles().filter(|data| data.stride() >= 8 * MIN_INTERLEAVED_COLUMNS as isize)
    }

    /// Whether `node` and `node + 1` are adjacent columns of doubles in one row-major array.
    fn is_interleaved_with_next(&self, node: usize) -> bool {
        let Some(current) = self.get_strided_doubles(node) else { return false };
        self.get_strided_doubles(node + 1).is_some_and(|next| {
            current.stride() == next.stride() && current.address(0).wrapping_add(8) == next.address(0)
        })
    }

    pub fn node_count(&self) -> usize {
        self.program.node_count()
    }

    /// See [`Program::find_source_nodes`].
    pub fn find_source_nodes(&self, node: usize) -> Vec<usize> {
        self.program.find_source_nodes(node)
    }

    #[inline]
    fn get_column(&self, node: usize) -> &Column {
        let Node::Input(index) = self.program.nodes[node] else { unreachable!("node {node} is not an input") };
        &self.inputs[index]
    }

    /// Prefetches the first `BLOCK_ROWS` of the ascending row indices `rows`.
    pub fn prefetch_rows(&self, rows: &[u32]) {
        let Some(&first_row) = rows.first() else { return };
        let first_interleaved_nodes = self.interleaved_columns.iter().map(|group| group.start);
        for node in self.standalone_columns.iter().copied().chain(first_interleaved_nodes) {
            // Rows of later chunks get a wrong address, which only wastes the prefetch.
            let (numbers, chunk_offset) = self.get_column(node).locate(first_row as usize);
            for &row in rows.iter().take(BLOCK_ROWS) {
                prefetch_far(numbers.data().address(chunk_offset + (row - first_row) as usize) as usize);
            }
        }
    }

    /// Calls `visit` with each stream, positioned at the block that starts at `row`.
    fn for_each_prefetch_stream(&self, row: usize, mut visit: impl FnMut(PrefetchStream)) {
        for &node in &self.standalone_columns {
            let (numbers, chunk_offset) = self.get_column(node).locate(row);
            let data = numbers.data();
            if (1..=8).contains(&data.stride()) {
                let address = data.address(chunk_offset) as usize;
                visit(PrefetchStream { address, bytes_per_row: data.stride() as usize });
            }
        }
        for group in &self.interleaved_columns {
            let data = self.get_column(group.start).as_doubles().expect("interleaved columns hold doubles");
            let row_width = data.stride() as usize / 8;
            if row_width <= 2 * group.len() {
                for index in 0..row_width {
                    let address = data.address(row) as usize + index * self.block_rows * 8;
                    visit(PrefetchStream { address, bytes_per_row: row_width * 8 });
                }
            }
        }
    }

    /// Replaces `addresses` with the address in each prefetch stream of the block that starts at `row`.
    pub fn collect_prefetch_addresses(&self, row: usize, addresses: &mut Vec<usize>) {
        addresses.clear();
        if !self.prefetch_streams.is_empty() {
            addresses.extend(self.prefetch_streams.iter().map(|stream| stream.address + row * stream.bytes_per_row));
        } else if row < self.row_count {
            self.for_each_prefetch_stream(row, |stream| addresses.push(stream.address));
        }
    }
}

/// The value of every node for one block.
pub struct NodeValues<'a, T> {
    bound_program: &'a BoundProgram,
    /// One column for each node.
    buffer: ColumnBuffer<T>,
    /// For each input node whose rows are contiguous doubles, those rows. They are not copied to `buffer`.
    borrowed: Vec<Option<&'a [f64]>>,
    pub row_count: usize,
}

impl<'a, T: Real> NodeValues<'a, T> {
    pub fn new(bound_program: &'a BoundProgram) -> Self {
        let nodes = &bound_program.program.nodes;
        let mut buffer = ColumnBuffer::new(nodes.len(), bound_program.row_count);
        let stride = buffer.stride;
        for (index, node) in nodes.iter().enumerate() {
            if let Node::Constant(value) = node {
                buffer.hi[index * stride..][..stride].fill(*value);
            }
        }
        Self { bound_program, buffer, borrowed: vec![None; nodes.len()], row_count: 0 }
    }

    #[inline(always)]
    pub fn get(&self, node: usize) -> ColumnView<'_, T> {
        let buffered = self.buffer.column(node, self.row_count);
        ColumnView::new(self.borrowed[node].map_or(buffered.hi, |borrowed| &borrowed[..self.row_count]), buffered.lo)
    }

    fn read_inputs(&mut self, rows: &RowSelection) {
        let bound_program = self.bound_program;
        let stride = self.buffer.stride;
        let row_count = self.row_count;
        for &node in &bound_program.standalone_columns {
            let column = bound_program.get_column(node);
            self.borrowed[node] = if let RowSelection::Range(range) = rows { column.borrow(range) } else { None };
            if self.borrowed[node].is_none() {
                column.read(rows, &mut self.buffer.hi[node * stride..][..row_count]);
            }
        }
        for group in &bound_program.interleaved_columns {
            let output = &mut self.buffer.hi[group.start * stride..];
            match rows {
                RowSelection::Range(range) if row_count > 0 => {
                    let first_column = bound_program.get_column(group.start);
                    let data = first_column.as_doubles().expect("interleaved columns hold doubles");
                    let row_width = data.stride() as usize / 8;
                    let value_count = (row_count - 1) * row_width + group.len();
                    assert!(range.end <= data.row_count());
                    // SAFETY: the slice spans from an element of the group's first column to an element of its last.
                    // The columns are interleaved, so they and the bytes between them belong to one array, which the
                    // columns keep allocated.
                    let source = unsafe { std::slice::from_raw_parts(data.address(range.start).cast(), value_count) };
                    transpose(source, row_width, output, stride, row_count, group.len());
                }
                _ => {
                    for (node, node_output) in group.clone().zip(output.chunks_mut(stride)) {
                        bound_program.get_column(node).read(rows, &mut node_output[..row_count]);
                    }
                }
            }
        }
    }

    /// Computes every used node for `rows`, of which there are at most `BLOCK_ROWS`.
    pub fn evaluate(&mut self, rows: &RowSelection) {
        self.row_count = rows.row_count();
        self.read_inputs(rows);
        let bound_program = self.bound_program;
        let program: &Program = &bound_program.program;
        let stride = self.buffer.stride;
        let row_count = self.row_count;
        for &index in &program.computed_nodes {
            let (earlier_hi, remaining_hi) = self.buffer.hi.split_at_mut(index * stride);
            let output = &mut remaining_hi[..row_count];
            let get_hi = |node: usize| self.borrowed[node].unwrap_or_else(|| &earlier_hi[node * stride..][..row_count]);
            match &program.nodes[index] {
                Node::Input(_) | Node::Constant(_) | Node::Unused => {}
                &Node::Arithmetic(operation, left, right) => {
                    operation.apply([get_hi(left), get_hi(right)], output);
                    if T::EXTENDED {
                        let (earlier_lo, errors) = self.buffer.lo.split_at_mut(index * stride);
                        let get_view = |node: usize| ColumnView::<T>::new(get_hi(node), &earlier_lo[node * stride..]);
                        compute_rounding_errors(operation, get_view(left), get_view(right), &mut errors[..row_count]);
                    }
                }
                &Node::Unary(operation, argument) => operation.apply([get_hi(argument)], output),
                &Node::Log(argument) => compute_logs(get_hi(argument), output),
                &Node::Binary(operation, left, right) => operation.apply([get_hi(left), get_hi(right)], output),
                &Node::Select(condition, if_true, if_false) => {
                    select_values(get_hi(condition), get_hi(if_true), get_hi(if_false), output)
                }
                Node::Lookup(codes, table) => look_up_codes(table, get_hi(*codes), output),
                Node::Interval(value, breaks) => find_intervals(breaks, get_hi(*value), output),
                Node::Piecewise { piece, offset, coefficients } => {
                    evaluate_piecewise(coefficients, get_hi(*piece), get_hi(*offset), output)
                }
            }
        }
    }
}

/// R's `ifelse`: a missing condition gives a missing result.
fn select_values(conditions: &[f64], true_values: &[f64], false_values: &[f64], output: &mut [f64]) {
    vectorized!(for (((result, &condition), &if_true), &if_false) in
        output.iter_mut().zip(conditions).zip(true_values).zip(false_values)
    {
        *result = if condition.is_nan() {
            condition
        } else if condition != 0.0 {
            if_true
        } else {
            if_false
        };
    })
}

/// Evaluates [`Node::Piecewise`] by Horner's method.
fn evaluate_piecewise(coefficients: &[Vec<f64>], pieces: &[f64], offsets: &[f64], output: &mut [f64]) {
    let mut terms = [0.0; BLOCK_ROWS];
    look_up_codes(&coefficients[0], pieces, output);
    for table in &coefficients[1..] {
        look_up_codes(table, pieces, &mut terms[..output.len()]);
        vectorized!(for ((result, &offset), &term) in output.iter_mut().zip(offsets).zip(&terms) {
            *result = result.mul_add(offset, term);
        })
    }
}

/// Writes `a operation b` in extended precision, minus the rounded result of `a.hi operation b.hi`.
fn compute_rounding_errors<T: Real>(operation: Arithmetic, a: ColumnView<T>, b: ColumnView<T>, output: &mut [f64]) {
    macro_rules! write_errors {
        (|$a_hi:ident, $a_lo:ident, $b_hi:ident, $b_lo:ident| $error:expr) => {
            vectorized!(for ((((result, &$a_hi), &$a_lo), &$b_hi), &$b_lo) in
                output.iter_mut().zip(a.hi).zip(a.lo).zip(b.hi).zip(b.lo)
            {
                let error: f64 = $error;
                // An infinite operand can have a finite result, as in 1 / Inf.
                *result = if error.is_finite() { error } else { 0.0 };
            })
        };
    }
    match operation {
        Arithmetic::Add => write_errors!(|a_hi, a_lo, b_hi, b_lo| two_sum(a_hi, b_hi).lo + (a_lo + b_lo)),
        Arithmetic::Subtract => write_errors!(|a_hi, a_lo, b_hi, b_lo| two_sum(a_hi, -b_hi).lo + (a_lo - b_lo)),
        Arithmetic::Multiply => write_errors!(|a_hi, a_lo, b_hi, b_lo| {
            a_hi.mul_add(b_lo, a_lo.mul_add(b_hi, a_lo.mul_add(b_lo, two_product(a_hi, b_hi).lo)))
        }),
        Arithmetic::Divide => write_errors!(|a_hi, a_lo, b_hi, b_lo| {
            ((-a_hi / b_hi).mul_add(b_hi, a_hi) + a_lo - a_hi / b_hi * b_lo) / (b_hi + b_lo)
        }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_program_binds_to_several_batches_and_ignores_unused_inputs() {
        let nodes = vec![Node::Input(2), Node::Input(1), Node::Input(0), Node::Arithmetic(Arithmetic::Subtract, 0, 2)];
        let program = Arc::new(Program::new(nodes, std::iter::once(3)));
        for (left, right, expected) in
            [(vec![5.0, 7.0], vec![1.0, 2.0], vec![4.0, 5.0]), (vec![1.0], vec![3.0], vec![-2.0])]
        {
            let inputs = [right, vec![0.0; 9], left].map(|values| Arc::new(Column::from_values(values)));
            let bound_program = BoundProgram::new(Arc::clone(&program), inputs.into(), expected.len());
            let mut values = NodeValues::<f64>::new(&bound_program);
            values.evaluate(&RowSelection::Range(0..expected.len()));
            assert_eq!(values.get(3).hi, expected);
        }
    }
}
