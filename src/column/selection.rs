//! The rows that a read selects.

use std::ops::Range;

/// Rows of the data, in ascending order.
#[derive(Clone, Debug)]
pub enum RowSelection<'a> {
    Range(Range<usize>),
    /// A selection vector.
    Indices(&'a [u32]),
}

impl RowSelection<'_> {
    pub fn row_count(&self) -> usize {
        match self {
            RowSelection::Range(range) => range.len(),
            RowSelection::Indices(indices) => indices.len(),
        }
    }

    /// The index in the data of the row at `offset` in this selection.
    pub fn get_row_index(&self, offset: usize) -> usize {
        match self {
            RowSelection::Range(range) => range.start + offset,
            RowSelection::Indices(indices) => indices[offset] as usize,
        }
    }
}
