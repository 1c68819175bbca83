//! The fitting policy: the one place that chooses a fit's precision, its shift and its refinement.
//!
//! It is a pure function from the moments of a pass to either the fit or the next pass. Python's fold over a source and
//! the loop over groups in `grouped` both drive it. The longest sequence of passes is:
//!
//! 1. moments in double precision, which end the fit if the solver's error estimate is small enough;
//! 2. moments in extended precision;
//! 3. the same about the weighted means, if the first rows gave a shift that hides a column's variation;
//! 4. the moments of the residuals, for a step of iterative refinement.

use std::sync::Arc;

use super::solve::{LeastSquaresFit, Solution, SolverOptions, solve, solve_extended};
use crate::aggregate::moments::Moments;
use crate::error::Result;
use crate::numeric::Precision;
use crate::scan::centering::Centering;
use crate::scan::plan::CONSTANT_SLOT;

/// Up to this many rows times squared slots, extended precision takes a few hundredths of a millisecond.
const MAX_SMALL_PROBLEM_SIZE: usize = 200_000;
/// If absorbed effects leave less than this fraction of a column's sum of squares, one projection has too few digits.
const MIN_WITHIN_FRACTION: f64 = 1e-6;
/// A shift hides a column's variation if its distance from the mean leaves less than this fraction of the sum of squares.
const MIN_VARIATION_FRACTION: f64 = 1e-12;
/// A larger estimated relative error costs digits of the coefficients after they are rounded to double precision.
const REFINEMENT_THRESHOLD: f64 = 1e-16;

pub struct FitPolicy {
    /// `None` starts small problems in extended precision, and others in double.
    pub initial_precision: Option<Precision>,
    /// Whether the data can be read again. If not, the only pass is in extended precision.
    pub is_repeatable: bool,
    pub has_weights: bool,
    /// With absorbed effects, each slot's sum of squares before they are subtracted. The driver then adds the effects to
    /// the centering of each request, and projects their residuals again before a pass in extended precision.
    pub unprojected_sum_squares: Option<Vec<f64>>,
}

/// A pass that computes moments.
#[derive(Clone)]
pub struct PassRequest {
    pub precision: Precision,
    /// `None` asks for a shift that is estimated from the first rows.
    pub centering: Option<Centering>,
    /// In a pass over residuals, the fit that they are of.
    unrefined_fit: Option<LeastSquaresFit>,
}

impl PassRequest {
    fn new(precision: Precision, centering: Option<Centering>) -> Self {
        Self { precision, centering, unrefined_fit: None }
    }

    /// The same pass in extended precision.
    pub fn to_extended(&self) -> Self {
        Self::new(Precision::Extended, self.centering.clone())
    }
}

pub enum Step {
    Done(LeastSquaresFit),
    Pass(PassRequest),
}

impl FitPolicy {
    /// `row_count` is `None` if it is not known, or if the fit is one of many. `shift` is given if it is not free.
    pub fn plan_first_pass(&self, slot_count: usize, row_count: Option<usize>, shift: Option<Vec<f64>>) -> PassRequest {
        let is_small = row_count.is_some_and(|count| count.saturating_mul(slot_count.pow(2)) <= MAX_SMALL_PROBLEM_SIZE);
        let precision = match self.initial_precision {
            _ if !self.is_repeatable => Precision::Extended,
            Some(precision) => precision,
            None if is_small => Precision::Extended,
            None => Precision::Double,
        };
        PassRequest::new(precision, shift.map(Centering::from_shift))
    }

    /// `moments` are the result of the pass `request`, over at least one row.
    pub fn choose_next_step(
        &self,
        request: &PassRequest,
        moments: Arc<Moments>,
        options: &SolverOptions,
    ) -> Result<Step> {
        if let Some(fit) = &request.unrefined_fit {
            return Ok(Step::Done(refine(fit, &solve_extended(&moments, options)?)));
        }
        if request.precision == Precision::Double {
            let solution = if self.is_projection_accurate(&moments) { solve::<f64>(&moments, options)? } else { None };
            return Ok(match solution {
                Some(solution) => Step::Done(LeastSquaresFit { moments, solution: Arc::new(solution) }),
                None => Step::Pass(request.to_extended()),
            });
        }
        // The first rows may have weights that are negligible beside those of later ones.
        let may_recenter = self.is_repeatable && self.has_weights && request.centering.is_none();
        if may_recenter && let Some(shift) = find_better_shift(&moments) {
            return Ok(Step::Pass(PassRequest::new(Precision::Extended, Some(Centering::from_shift(shift)))));
        }
        let solution = Arc::new(solve_extended(&moments, options)?);
        // The error of absorbed effects is that of their iteration, which refinement would not reduce.
        let may_refine = self.is_repeatable && self.unprojected_sum_squares.is_none();
        if !(may_refine && solution.relative_error > REFINEMENT_THRESHOLD && solution.rss > 0.0) {
            return Ok(Step::Done(LeastSquaresFit { moments, solution }));
        }
        let coefficients = Some(solution.coefficients.clone());
        Ok(Step::Pass(PassRequest {
            precision: Precision::Extended,
            centering: Some(Centering { coefficients, ..Centering::from_shift(moments.shift.clone()) }),
            unrefined_fit: Some(LeastSquaresFit { moments, solution }),
        }))
    }

    fn is_projection_accurate(&self, moments: &Moments) -> bool {
        let mut unprojected = self.unprojected_sum_squares.iter().flatten().enumerate();
        unprojected.all(|(slot, sum_squares)| moments.gram[(slot, slot)].hi >= MIN_WITHIN_FRACTION * sum_squares)
    }
}

/// The shift with the weighted mean in place of each entry that hides its column's variation, if there is one.
fn find_better_shift(moments: &Moments) -> Option<Vec<f64>> {
    let Moments { gram, shift, .. } = moments;
    let get_mean = |slot: usize| gram[(slot, CONSTANT_SLOT)].hi / moments.get_weight_sum();
    let is_hidden = |slot: usize| {
        let mean_sum_squares = get_mean(slot) * gram[(slot, CONSTANT_SLOT)].hi;
        shift[slot] != 0.0 && mean_sum_squares > (1.0 - MIN_VARIATION_FRACTION) * gram[(slot, slot)].hi
    };
    let get_shift = |slot: usize| if is_hidden(slot) { shift[slot] + get_mean(slot) } else { shift[slot] };
    (0..shift.len()).any(is_hidden).then(|| (0..shift.len()).map(get_shift).collect())
}

/// `correction` is the regression of the residuals of `fit`, which gives the errors of its coefficients.
fn refine(fit: &LeastSquaresFit, correction: &Solution) -> LeastSquaresFit {
    let mut solution = Solution::clone(&fit.solution);
    solution.coefficients.iter_mut().zip(&correction.coefficients).for_each(|(b, &step)| *b += step);
    LeastSquaresFit { moments: fit.moments.clone(), solution: Arc::new(solution) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::aggregate::moments::compute_moments;
    use crate::numeric::DoubleDouble;
    use crate::regression::solve::DEFAULT_TOLERANCE;
    use crate::scan::plan::Plan;

    /// The precision of each pass that the policy requests for a polynomial in the year, and whether it is over residuals.
    fn list_passes(degree: i32, is_repeatable: bool) -> Vec<(Precision, bool)> {
        let make_power = |k| (0..6000).map(|i| f64::from(1950 + i % 60).powi(k)).collect();
        let y = (0..6000).map(|i| f64::from(i).sin()).collect();
        let plan = Plan::from_columns(&[y].into_iter().chain((1..=degree).map(make_power)).collect::<Vec<_>>());
        let options = SolverOptions {
            order: &[CONSTANT_SLOT].into_iter().chain(2..plan.slot_count()).collect::<Vec<_>>(),
            tolerances: &vec![DEFAULT_TOLERANCE; plan.slot_count()],
            is_exact_indicator: &vec![false; plan.slot_count()],
            norms: None,
            max_rank: plan.row_count(),
        };
        let policy =
            FitPolicy { initial_precision: None, is_repeatable, has_weights: false, unprojected_sum_squares: None };
        let mut step = Step::Pass(policy.plan_first_pass(plan.slot_count(), None, None));
        let mut passes = Vec::new();
        while let Step::Pass(request) = step {
            passes.push((request.precision, request.unrefined_fit.is_some()));
            let (moments, _) = match request.precision {
                Precision::Double => compute_moments::<f64>(&plan, request.centering.as_ref()).unwrap(),
                Precision::Extended => compute_moments::<DoubleDouble>(&plan, request.centering.as_ref()).unwrap(),
            };
            step = policy.choose_next_step(&request, Arc::new(moments), &options).unwrap();
        }
        passes
    }

    #[test]
    fn worse_conditioning_takes_more_passes_unless_the_data_can_be_read_only_once() {
        let [double, extended] = [Precision::Double, Precision::Extended].map(|precision| (precision, false));
        assert_eq!(list_passes(1, true), [double]);
        assert_eq!(list_passes(3, true), [double, extended]);
        assert_eq!(list_passes(5, true), [double, extended, (Precision::Extended, true)]);
        assert_eq!(list_passes(5, false), [extended]);
    }
}
