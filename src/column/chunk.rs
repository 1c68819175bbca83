//! One array of a chunked column.

use super::numbers::Numbers;
use super::text::Text;

pub enum Chunk {
    Numbers(Numbers),
    Text(Text),
    Dictionary { indices: Numbers, values: Box<Chunk> },
}

impl Chunk {
    pub(super) fn row_count(&self) -> usize {
        match self {
            Chunk::Numbers(numbers) | Chunk::Dictionary { indices: numbers, .. } => numbers.data().row_count(),
            Chunk::Text(text) => text.row_count(),
        }
    }

    #[inline]
    pub(super) fn as_numbers(&self) -> &Numbers {
        match self {
            Chunk::Numbers(numbers) => numbers,
            _ => unreachable!("text is encoded before it is read"),
        }
    }
}
