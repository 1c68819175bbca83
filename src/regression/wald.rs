//! Wald tests of linear restrictions on the coefficients.

use super::covariance::{Covariance, UnscaledCovariance};
use crate::error::Result;
use crate::linalg::congruence::compute_congruence;
use crate::memory;
use crate::numeric::simd::vectorized;
use crate::numeric::{DoubleDouble, PackedSymmetric, Real, axpy, dot};
use crate::parallel::check_interrupt;
use crate::scan::plan::{CONSTANT_SLOT, RESPONSE_SLOT};

/// Restrictions `R b = q` on the coefficients `b` of the centered columns.
pub struct Restrictions {
    /// `R`, in row-major order.
    pub rows: Vec<DoubleDouble>,
    pub targets: Vec<DoubleDouble>,
    pub slot_count: usize,
}

impl Restrictions {
    /// From restrictions on the coefficients of the uncentered columns.
    pub fn from_uncentered(rows: &[f64], targets: &[f64], shift: &[f64]) -> Self {
        let mut centered =
            Self { rows: memory::with_capacity(rows.len()), targets: Vec::new(), slot_count: shift.len() };
        for (row, &target) in rows.chunks_exact(shift.len()).zip(targets) {
            let get_offset = |slot: usize| DoubleDouble::from(row[CONSTANT_SLOT]) * shift[slot].into();
            let center = |slot: usize| match slot {
                RESPONSE_SLOT => DoubleDouble::ZERO,
                _ => DoubleDouble::from(row[slot]) - get_offset(slot),
            };
            centered.rows.extend((0..row.len()).map(center));
            centered.targets.push(DoubleDouble::from(target) - get_offset(RESPONSE_SLOT));
        }
        centered
    }

    /// The rows of the Cholesky factor of `gram` for the linearly independent slots `order`, with targets of zero.
    ///
    /// Row `t` times the coefficients is the component of the fitted values along what column `order[t]` adds to the
    /// earlier ones. So the rows from `t` on are the restriction that the first `t` columns span the fitted values.
    pub fn from_sequence(gram: &PackedSymmetric<DoubleDouble>, order: &[usize]) -> Result<Self> {
        let mut rows = memory::allocate_zeroed::<DoubleDouble>(order.len() * gram.size);
        for (index, &slot) in order.iter().enumerate() {
            check_interrupt()?;
            let (earlier_rows, row) = rows[..(index + 1) * gram.size].split_at_mut(index * gram.size);
            row.iter_mut().enumerate().for_each(|(other, entry)| *entry = gram[(slot, other)]);
            vectorized!({
                earlier_rows.chunks_exact(gram.size).for_each(|earlier| axpy(row, -earlier[slot], earlier));
                let reciprocal = DoubleDouble::from(1.0) / row[slot].sqrt();
                row.iter_mut().for_each(|entry| *entry = *entry * reciprocal);
            });
        }
        Ok(Self { rows, targets: vec![DoubleDouble::ZERO; order.len()], slot_count: gram.size })
    }

    pub fn iter_rows(&self) -> impl Iterator<Item = &[DoubleDouble]> {
        self.rows.chunks_exact(self.slot_count)
    }

    pub fn take(&self, indices: &[usize]) -> Self {
        let mut rows = memory::with_capacity(indices.len() * self.slot_count);
        indices.iter().for_each(|index| rows.extend(&self.rows[index * self.slot_count..][..self.slot_count]));
        Self { rows, targets: indices.iter().map(|&index| self.targets[index]).collect(), ..*self }
    }

    /// For a model of `slot_count` slots, whose slot `destinations[k]` is this one's `sources[k]`. Other slots get zeros.
    pub fn move_columns(&self, sources: &[usize], destinations: &[usize], slot_count: usize) -> Self {
        let mut rows = memory::allocate_zeroed(self.targets.len() * slot_count);
        for (moved_row, row) in rows.chunks_exact_mut(slot_count).zip(self.iter_rows()) {
            sources.iter().zip(destinations).for_each(|(&source, &destination)| moved_row[destination] = row[source]);
        }
        Self { rows, targets: self.targets.clone(), slot_count }
    }
}

pub struct WaldTest {
    /// `R b - q`
    pub differences: Vec<f64>,
    /// NaN where undefined.
    pub standard_errors: Vec<f64>,
    /// What each restriction adds to the statistic after the earlier ones. All NaN unless their covariance is positive
    /// definite.
    pub chi_squared: Vec<f64>,
}

impl WaldTest {
    pub fn compute_f_statistic(&self) -> f64 {
        self.chi_squared.iter().sum::<f64>() / self.chi_squared.len() as f64
    }
}

/// Whether the restrictions cover a direction that a repair left with no variance. Rounding can hide that, and the
/// statistic would then be nearly infinite.
fn includes_repaired_direction(covariance: &Covariance, restriction_count: usize) -> bool {
    covariance.has_clipped_eigenvalues && restriction_count >= covariance.fit.solution.compute_rank()
}

pub fn compute_wald_test(covariance: &Covariance, restrictions: &Restrictions) -> Result<WaldTest> {
    let coefficients = &covariance.fit.solution.coefficients;
    let differences: Vec<DoubleDouble> = restrictions
        .iter_rows()
        .zip(&restrictions.targets)
        .map(|(row, &target)| dot(coefficients, row) - target)
        .collect();
    let unscaled = covariance.get_unscaled();
    let matrix = compute_congruence(&restrictions.rows, unscaled.matrix)?;
    let bread =
        unscaled.variance_tolerance.map(|_| compute_congruence(&restrictions.rows, unscaled.bread)).transpose()?;
    let restricted = UnscaledCovariance { matrix: &matrix, bread: bread.as_ref().unwrap_or(&matrix), ..unscaled };

    let indices: Vec<usize> = (0..differences.len()).collect();
    let get_variance = |i: usize| restricted.validate_variance(matrix[(i, i)].hi, restricted.bread[(i, i)].hi);
    let divisor = if includes_repaired_direction(covariance, indices.len()) { f64::NAN } else { covariance.scale };
    Ok(WaldTest {
        chi_squared: restricted.decompose_chi_squared(&differences, &indices)?.iter().map(|x| x / divisor).collect(),
        standard_errors: indices.iter().map(|&i| (get_variance(i) * covariance.scale).sqrt()).collect(),
        differences: differences.iter().map(|difference| difference.hi).collect(),
    })
}

/// Whether the fit is perfect and obeys the restrictions, so that their statistic is a ratio of rounding errors.
pub fn is_rounding_error(covariance: &Covariance, restrictions: &Restrictions) -> Result<bool> {
    let rounding_sum_squares = covariance.fit.solution.rounding_sum_squares;
    if rounding_sum_squares == 0.0 {
        return Ok(false);
    }
    let unit_covariance = Covariance { scale: 1.0, ..Covariance::from_iid(covariance.fit.clone(), 0) };
    Ok(compute_wald_test(&unit_covariance, restrictions)?.chi_squared.iter().sum::<f64>() < rounding_sum_squares)
}

/// The F statistic of the hypothesis that the coefficients `slope_slots`, all the kept ones but the intercept, are zero.
pub fn compute_overall_f(covariance: &Covariance, slope_slots: &[usize]) -> Result<f64> {
    let solution = &*covariance.fit.solution;
    let explained_sum_squares = solution.compute_explained_sum_squares();
    if slope_slots.is_empty()
        || explained_sum_squares < solution.rounding_sum_squares
        || includes_repaired_direction(covariance, slope_slots.len())
    {
        return Ok(f64::NAN);
    }
    let chi_squared = match covariance.matrix {
        None => explained_sum_squares,
        Some(_) => covariance.get_unscaled().decompose_chi_squared(&solution.coefficients, slope_slots)?.iter().sum(),
    };
    Ok(chi_squared / slope_slots.len() as f64 / covariance.scale)
}
