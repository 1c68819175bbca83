//! The core of betahat: every loop over rows, and all numerical policy.
//!
//! An `expression` program computes a model's variables from borrowed columns, and a `scan` reads them one block of rows
//! at a time. Each pass folds the blocks into a small `aggregate`, which `regression` turns into coefficients and
//! covariances. The n by p matrix never exists. Each module imports only from the ones listed before it.

// Only the bindings call the core.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

pub(crate) mod error;

pub(crate) mod allocator;

pub(crate) mod memory;

pub(crate) mod numeric;

pub(crate) mod parallel;

pub(crate) mod partition;

pub(crate) mod linalg;

pub(crate) mod column;

pub(crate) mod expression;

pub(crate) mod scan;

pub(crate) mod kernel;

pub(crate) mod aggregate;

pub(crate) mod fixed_effects;

pub(crate) mod regression;

pub(crate) mod plotting;

#[cfg(feature = "python")]
pub(crate) mod bindings;
