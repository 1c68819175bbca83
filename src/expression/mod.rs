//! Expression graphs over the columns of a batch, and their evaluation for one block of rows at a time.

pub mod evaluation;
pub mod operation;
pub mod program;
