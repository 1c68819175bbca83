//! The aggregates that a pass computes from the blocks of a plan.

pub mod effect_sums;
pub mod group_sums;
pub mod hac;
pub mod level_presence;
pub mod moments;
pub mod panel_hac;
pub mod signature;
