//! The loops over rows that plots need.

pub mod binning;
pub mod lowess;
