//! What can be wrong with the user's data. A violated invariant of the core is an assertion instead.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("variable {variable} is infinite in row {row}")]
    InfiniteValue { variable: usize, row: usize },
    #[error("the weight in row {row} is negative")]
    NegativeWeight { row: usize },
    #[error("row {row} has the same unit and time as another")]
    DuplicatePeriod { row: usize },
    #[error("the sum of squares of slot {slot} is outside the range of float64")]
    OutOfRange { slot: usize },
    #[error("this needs a solution in extended precision")]
    Imprecise,
    #[error("there is not enough memory for this computation")]
    OutOfMemory,
    #[error("{0}")]
    InvalidInput(String),
    #[error("interrupted")]
    Interrupted(Option<Box<dyn std::error::Error + Send + Sync>>),
}

pub type Result<T> = std::result::Result<T, Error>;
