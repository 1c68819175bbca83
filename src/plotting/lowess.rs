//! Robust locally weighted regression (Cleveland 1979), with the settings of R's diagnostic plots.
//!
//! At each knot, a line is fitted to the nearest two thirds of the rows with tricube weights. Three robustness
//! iterations then downweight rows by the bisquare of their residuals. A point may represent several rows.

use crate::error::Result;
use crate::memory;
use crate::parallel::check_interrupt;

const SPAN: f64 = 2.0 / 3.0;
const ROBUSTNESS_ITERATIONS: usize = 3;
/// Knots are up to this fraction of the range of `x` apart, and the curve is interpolated linearly between them.
const MAX_KNOT_SPACING: f64 = 0.01;

/// At least one point, in ascending order of `x`.
pub struct Points<'a> {
    pub x: &'a [f64],
    pub y: &'a [f64],
    /// The number of rows that each point represents.
    pub counts: &'a [f64],
}

/// `(1 - u^power)^power` with `u = distance / bandwidth`. It is one for `u <= 0.001`, and zero for `u > 0.999`.
#[inline(always)]
fn compute_kernel_weight(distance: f64, bandwidth: f64, power: i32) -> f64 {
    if distance <= 0.001 * bandwidth {
        1.0
    } else if distance > 0.999 * bandwidth {
        0.0
    } else {
        (1.0 - (distance / bandwidth).powi(power)).powi(power)
    }
}

impl Points<'_> {
    fn get_x_range(&self) -> f64 {
        self.x[self.x.len() - 1] - self.x[0]
    }

    /// The indices of the points at which the curve is fitted.
    fn select_knots(&self) -> Vec<usize> {
        let x = self.x;
        let max_spacing = MAX_KNOT_SPACING * self.get_x_range();
        let mut knots = Vec::new();
        let mut knot = 0;
        loop {
            knots.push(knot);
            let next_distinct = x.partition_point(|&value| value <= x[knot]);
            if next_distinct == x.len() {
                return knots;
            }
            knot = next_distinct.max(x.partition_point(|&value| value <= x[knot] + max_spacing) - 1);
        }
    }

    /// The radius of the smallest neighborhood of `knot` that contains `neighbor_count` rows.
    fn compute_bandwidth(&self, knot: usize, neighbor_count: f64) -> f64 {
        let x = self.x;
        let (mut low, mut high) = (knot, knot);
        let mut row_count = self.counts[knot];
        while row_count < neighbor_count && high - low + 1 < x.len() {
            if low > 0 && (high + 1 == x.len() || x[knot] - x[low - 1] <= x[high + 1] - x[knot]) {
                low -= 1;
                row_count += self.counts[low];
            } else {
                high += 1;
                row_count += self.counts[high];
            }
        }
        (x[knot] - x[low]).max(x[high] - x[knot])
    }

    /// The value at `knot` of the local line, or the local mean if the standard deviation of `x` is negligible.
    fn fit_local_line(&self, knot: usize, bandwidth: f64, weights: &[f64]) -> f64 {
        let center = self.x[knot];
        let start = self.x.partition_point(|&x| center - x > bandwidth);
        let end = self.x.partition_point(|&x| x - center <= bandwidth);
        // The sums of `w`, `w d`, `w y`, `w d^2` and `w d y`, where `d = x - center`.
        let mut sums = [0.0; 5];
        for i in start..end {
            let d = self.x[i] - center;
            let y = self.y[i];
            let w = weights[i] * compute_kernel_weight(d.abs(), bandwidth, 3);
            sums.iter_mut().zip([w, w * d, w * y, w * d * d, w * d * y]).for_each(|(sum, term)| *sum += term);
        }
        if sums[0] <= 0.0 {
            return self.y[knot];
        }
        let [_, mean_d, mean_y, mean_dd, mean_dy] = sums.map(|sum| sum / sums[0]);
        let variance = mean_dd - mean_d * mean_d;
        if variance.sqrt() > 0.001 * self.get_x_range() {
            mean_y - mean_d * (mean_dy - mean_d * mean_y) / variance
        } else {
            mean_y
        }
    }

    /// The absolute residuals from the piecewise linear curve that has the values `fitted` at `knots`.
    fn compute_absolute_residuals(&self, knots: &[usize], fitted: &[f64]) -> Vec<f64> {
        let mut segment = 0;
        let compute_residual = |(&x, &y): (&f64, &f64)| {
            segment += usize::from(knots.get(segment + 1).is_some_and(|&next| self.x[next] <= x));
            let start = self.x[knots[segment]];
            let interpolate =
                |&next: &usize| (fitted[segment + 1] - fitted[segment]) * ((x - start) / (self.x[next] - start));
            (y - fitted[segment] - knots.get(segment + 1).map_or(0.0, interpolate)).abs()
        };
        memory::collect(self.x.iter().zip(self.y).map(compute_residual))
    }

    /// The median of `values`, each repeated by its point's count. `row_count` is the sum of the counts.
    fn compute_median(&self, values: &[f64], row_count: f64) -> f64 {
        let mut sorted: Vec<(f64, f64)> = memory::collect(values.iter().copied().zip(self.counts.iter().copied()));
        sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let find_order_statistic = |rank: f64| {
            let mut cumulative_count = 0.0;
            let exceeds_rank = |(_, count): &&(f64, f64)| {
                cumulative_count += count;
                cumulative_count > rank.floor()
            };
            sorted.iter().find(exceeds_rank).map_or(f64::NAN, |(value, _)| *value)
        };
        (find_order_statistic((row_count - 1.0) / 2.0) + find_order_statistic(row_count / 2.0)) / 2.0
    }

    /// Returns the `x` and `y` coordinates of the curve's knots.
    pub fn compute_lowess(&self) -> Result<(Vec<f64>, Vec<f64>)> {
        let row_count = self.counts.iter().sum::<f64>();
        let knots = self.select_knots();
        let neighbor_count = (SPAN * row_count + 1e-7).floor().max(2.0);
        let bandwidths: Vec<f64> = knots.iter().map(|&knot| self.compute_bandwidth(knot, neighbor_count)).collect();
        let fit_curve = |weights: &[f64]| -> Vec<f64> {
            knots
                .iter()
                .zip(&bandwidths)
                .map(|(&knot, &bandwidth)| self.fit_local_line(knot, bandwidth, weights))
                .collect()
        };
        let mut fitted = fit_curve(self.counts);
        for _ in 0..ROBUSTNESS_ITERATIONS {
            check_interrupt()?;
            let residuals = self.compute_absolute_residuals(&knots, &fitted);
            let residual_sum = residuals.iter().zip(self.counts).map(|(residual, count)| residual * count).sum::<f64>();
            let mean_residual = residual_sum / row_count;
            let cutoff = 6.0 * self.compute_median(&residuals, row_count);
            // The median residual is negligible, so it gives no scale for the robustness weights.
            if cutoff < 1e-7 * mean_residual {
                break;
            }
            let weights = residuals
                .iter()
                .zip(self.counts)
                .map(|(&residual, count)| count * compute_kernel_weight(residual, cutoff, 2));
            fitted = fit_curve(&memory::collect(weights));
        }
        Ok((knots.iter().map(|&knot| self.x[knot]).collect(), fitted))
    }
}
