//! A pass over the rows of a batch: the plan, the blocks of model columns, and the parallel loops over those blocks.

pub mod block;
pub mod centering;
pub mod checksum;
pub mod checksum_kernel;
pub mod driver;
pub mod plan;
pub mod row_filter;
pub mod statistics;
