//! Arithmetic in two precisions, and the storage that the kernels work on.

pub mod column_buffer;
pub mod double_double;
pub mod level_table;
pub mod log;
pub mod packed_symmetric;
pub mod simd;
pub mod transpose;

pub use column_buffer::{AlignedVec, BLOCK_ROWS, ColumnBuffer, ColumnView, ROW_ALIGNMENT};
pub use double_double::{DoubleDouble, Precision, Real, two_product, two_sum};
pub use packed_symmetric::{PackedSymmetric, axpy, dot, multiply_symmetric};
