//! The products over a block's columns, each written once for every instruction set and both precisions.

pub mod forms;
pub mod gram;
pub mod gram_outer;

pub use forms::{QuadraticForm, evaluate_linear_form, evaluate_quadratic_form};
pub use gram::{GramAccumulator, RowGramAccumulator};
