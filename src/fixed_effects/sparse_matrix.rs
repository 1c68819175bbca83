//! Matrices in compressed sparse row (CSR) format, and a sparse accumulator that builds them one row at a time.

use crate::memory;

/// Row `i` has the entries `row_starts[i]..row_starts[i + 1]` of `columns` and `values`.
pub struct CsrMatrix {
    pub row_starts: Vec<usize>,
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

/// The entries of a [`CsrMatrix`], ordered by column.
pub struct ColumnIndex {
    column_starts: Vec<usize>,
    entries: Vec<(u32, u32)>,
}

impl CsrMatrix {
    pub fn row_count(&self) -> usize {
        self.row_starts.len() - 1
    }

    /// The column indices and the values of `row`.
    pub fn get_row(&self, row: usize) -> (&[u32], &[f64]) {
        let entries = self.row_starts[row]..self.row_starts[row + 1];
        (&self.columns[entries.clone()], &self.values[entries])
    }

    pub fn append_rows(&mut self, other: Self) {
        let entry_count = self.columns.len();
        memory::extend(&mut self.row_starts, other.row_starts[1..].iter().map(|start| start + entry_count));
        memory::extend(&mut self.columns, other.columns);
        memory::extend(&mut self.values, other.values);
    }

    /// Requires at most `u32::MAX` entries.
    pub fn build_column_index(&self, column_count: usize) -> ColumnIndex {
        let mut column_starts = memory::allocate_zeroed::<usize>(column_count + 1);
        self.columns.iter().for_each(|&column| column_starts[column as usize + 1] += 1);
        (0..column_count).for_each(|column| column_starts[column + 1] += column_starts[column]);
        let mut cursors = memory::copy_slice(&column_starts);
        let mut entries = memory::allocate_zeroed::<(u32, u32)>(self.columns.len());
        for row in 0..self.row_count() {
            for entry_index in self.row_starts[row]..self.row_starts[row + 1] {
                let cursor = &mut cursors[self.columns[entry_index] as usize];
                entries[*cursor] = (row as u32, entry_index as u32);
                *cursor += 1;
            }
        }
        ColumnIndex { column_starts, entries }
    }
}

impl ColumnIndex {
    /// For each entry of `column`, its row and its index in the `values` of the matrix.
    pub fn get_entries(&self, column: usize) -> &[(u32, u32)] {
        &self.entries[self.column_starts[column]..self.column_starts[column + 1]]
    }
}

/// Sums the entries of the current row in a dense vector.
pub struct CsrBuilder {
    sums: Vec<f64>,
    is_occupied: Vec<bool>,
    occupied_columns: Vec<u32>,
    matrix: CsrMatrix,
}

impl CsrBuilder {
    pub fn new(column_count: usize) -> Self {
        Self {
            sums: memory::allocate_zeroed(column_count),
            is_occupied: memory::allocate_zeroed(column_count),
            occupied_columns: memory::with_capacity(column_count),
            matrix: CsrMatrix { row_starts: vec![0], columns: Vec::new(), values: Vec::new() },
        }
    }

    #[inline(always)]
    pub fn add_entry(&mut self, column: u32, value: f64) {
        self.sums[column as usize] += value;
        if !std::mem::replace(&mut self.is_occupied[column as usize], true) {
            self.occupied_columns.push(column);
        }
    }

    /// The number of entries in the current row.
    pub fn row_entry_count(&self) -> usize {
        self.occupied_columns.len()
    }

    /// Appends the current row, sorted by column, with the values `transform(column, sum)`.
    pub fn finish_row(&mut self, transform: impl Fn(u32, f64) -> f64) {
        self.occupied_columns.sort_unstable();
        memory::reserve(&mut self.matrix.columns, self.occupied_columns.len());
        memory::reserve(&mut self.matrix.values, self.occupied_columns.len());
        for column in self.occupied_columns.drain(..) {
            self.is_occupied[column as usize] = false;
            self.matrix.columns.push(column);
            self.matrix.values.push(transform(column, std::mem::take(&mut self.sums[column as usize])));
        }
        memory::push(&mut self.matrix.row_starts, self.matrix.columns.len());
    }

    pub fn into_matrix(self) -> CsrMatrix {
        self.matrix
    }
}
