//! From aggregates to results: the solver and the fitting policy, covariances, tests, and statistics of single rows.

pub mod coefficient_table;
pub mod covariance;
pub mod estimability;
pub mod estimator;
pub mod fitted_model;
pub mod grouped;
pub mod leave_one_out;
pub mod meat;
pub mod projection;
pub mod quantiles;
pub mod row_statistics;
pub mod shift_algebra;
pub mod solve;
pub mod wald;
