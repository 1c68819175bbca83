//! The Python module `betahat._core`. It converts values and releases the interpreter; the other modules compute.
//!
//! python/betahat/_core.pyi is its stub.

mod aggregates;
mod arrays;
mod arrow;
mod centering;
mod checksum;
mod column;
mod covariance;
mod enums;
mod errors;
mod fixed_effects;
mod group_sums;
mod grouped;
mod matrices;
mod model;
mod module;
mod pickling;
mod plan;
mod plotting;
mod program;
mod solving;
