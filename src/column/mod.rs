//! Columns borrowed from numpy or Arrow, in any width, stride and number of chunks.

pub mod arrow;
pub mod chunk;
pub mod chunked;
pub mod encode;
pub mod numbers;
pub mod selection;
pub mod text;

pub use chunk::Chunk;
pub use chunked::Column;
pub use numbers::{ElementType, Missing, Numbers, Strided};
pub use selection::RowSelection;
pub use text::{FixedWidth, Text};
