//! Maps the nodes of a program to the columns of a model.
//!
//! The model's columns are numbered by *slot*: the constant, the response, the dense columns, then the sparse ones.
//! Every vector and matrix of the core is in slot order.

use std::sync::Arc;

use super::checksum::BatchChecksum;
use crate::expression::evaluation::BoundProgram;
use crate::parallel::Cost;

pub const CONSTANT_SLOT: usize = 0;
pub const RESPONSE_SLOT: usize = 1;

/// Columns of which at most one is nonzero in a row, as for a factor of many levels.
#[derive(Clone, Copy)]
pub struct SparseTerm {
    /// Gives the slot of the row's nonzero column, or a negative number if there is none.
    pub slot_node: usize,
    pub value_node: usize,
}

/// The role of each output node of a program. Every field but `slot_count` holds node indices.
#[derive(Clone)]
pub struct ColumnLayout {
    /// A NaN in one of these drops the row, and an infinity is an error.
    pub variables: Vec<usize>,
    /// A NaN in one of these drops the row. Their codes may differ between batches, so no checksum includes them.
    pub filters: Vec<usize>,
    /// The nodes of the dense slots, starting with `RESPONSE_SLOT`.
    pub dense: Vec<usize>,
    pub sparse: Vec<SparseTerm>,
    pub slot_count: usize,
    pub weights: Option<usize>,
    /// The level of each absorbed effect.
    pub effects: Vec<usize>,
    /// The response before any offset is subtracted.
    pub observed: usize,
    /// The absorbed effects' part of the leverage, for a unit weight.
    pub absorbed_leverage: Option<usize>,
    /// With absorbed effects, the row's index among the model's extreme rows, or NaN.
    pub extreme_row_index: Option<usize>,
}

impl ColumnLayout {
    /// Every node that the layout refers to, possibly more than once: the outputs of its program.
    pub fn iter_nodes(&self) -> impl Iterator<Item = usize> {
        [&self.variables, &self.filters, &self.dense, &self.effects]
            .into_iter()
            .flatten()
            .copied()
            .chain([self.observed])
            .chain(self.sparse.iter().flat_map(|term| [term.slot_node, term.value_node]))
            .chain(self.weights)
            .chain(self.absorbed_leverage)
            .chain(self.extreme_row_index)
    }
}

/// Everything that a pass needs to read one batch.
pub struct Plan {
    pub program: BoundProgram,
    pub layout: Arc<ColumnLayout>,
    /// The checksums that a pass updates. Empty unless the batch comes from a stream.
    pub checksums: Vec<Arc<BatchChecksum>>,
}

impl Plan {
    #[inline]
    pub fn row_count(&self) -> usize {
        self.program.row_count
    }

    #[inline]
    pub fn slot_count(&self) -> usize {
        self.layout.slot_count
    }

    /// Includes the constant and the response.
    #[inline]
    pub fn dense_slot_count(&self) -> usize {
        self.layout.dense.len() + 1
    }

    /// The cost of loading the blocks, and of reading each column once more.
    pub fn estimate_linear_cost(&self) -> Cost {
        let effect_count = self.layout.effects.len();
        let operation_count =
            self.program.node_count() + self.dense_slot_count() * (1 + effect_count) + 8 * self.layout.sparse.len();
        Cost { row: 0.2 * operation_count as f64 + 3.0 * effect_count as f64, chunk: 100.0 * operation_count as f64 }
    }

    /// The cost of a pass that multiplies each pair of columns.
    pub fn estimate_quadratic_cost(&self, is_extended: bool) -> Cost {
        let linear_cost = self.estimate_linear_cost();
        let dense_count = self.dense_slot_count() as f64;
        let sparse_count = self.layout.sparse.len() as f64;
        let dense_cost = dense_count * dense_count * if is_extended { 0.08 } else { 0.01 };
        let product_cost = dense_cost + 2.0 * sparse_count * (dense_count + sparse_count);
        let gram_cost = 10.0 * (self.slot_count() * self.slot_count()) as f64;
        Cost { row: linear_cost.row + product_cost, chunk: linear_cost.chunk + gram_cost }
    }
}

#[cfg(test)]
impl Plan {
    /// The regression of `columns[0]` on the other columns.
    pub fn from_columns(columns: &[Vec<f64>]) -> Self {
        use crate::column::Column;
        use crate::expression::program::{Node, Program};

        let layout = ColumnLayout {
            variables: (0..columns.len()).collect(),
            filters: vec![],
            dense: (0..columns.len()).collect(),
            sparse: vec![],
            slot_count: columns.len() + 1,
            weights: None,
            effects: vec![],
            observed: 0,
            absorbed_leverage: None,
            extreme_row_index: None,
        };
        let program = Program::new((0..columns.len()).map(Node::Input).collect(), layout.iter_nodes());
        let inputs = columns.iter().map(|values| Arc::new(Column::from_values(values.clone()))).collect();
        let program = BoundProgram::new(Arc::new(program), inputs, columns[0].len());
        Self { program, layout: Arc::new(layout), checksums: vec![] }
    }
}
