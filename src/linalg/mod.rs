//! Dense linear algebra on symmetric matrices, in either precision.

pub mod cholesky;
pub mod congruence;
pub mod sweep;
