//! Absorbed fixed effects: the least squares fit of columns on the indicators of several factors, without forming the
//! indicators.
//!
//! The effect with the most levels is *eliminated* exactly by group means; a *group* is one of its levels. The levels
//! of the *retained* effects are the unknowns of the [`reduced_system`], whose matrix is a [`schur_complement`]. The
//! [`conjugate_gradient`] method solves it, if necessary with a [`sparse_cholesky`] preconditioner. [`solver`] is the
//! entry point.

pub mod components;
pub mod conjugate_gradient;
pub mod grouped_cells;
pub mod level_weights;
pub mod leverage;
pub mod reduced_system;
pub mod rhs_block;
pub mod schur_complement;
pub mod solver;
pub mod sparse_cholesky;
pub mod sparse_matrix;
