//! One fit for each group of rows, with the same blocks, fitting policy and sandwich as a single fit.

use std::borrow::Cow;
use std::sync::Arc;

use hashbrown::HashMap;

use super::coefficient_table::CoefficientTable;
use super::covariance::{Covariance, Meat, SampleCounts, VcovType};
use super::estimability::find_inestimable;
use super::estimator::{FitPolicy, PassRequest, Step};
use super::fitted_model::FittedModel;
use super::meat::{RowMeatAccumulator, compute_scores};
use super::solve::{LeastSquaresFit, SolverOptions};
use super::wald::compute_overall_f;
use crate::aggregate::group_sums::{GroupSums, RowMajorBlock, compute_cross_products};
use crate::aggregate::hac::HacAccumulator;
use crate::aggregate::moments::{Moments, MomentsAccumulator};
use crate::column::RowSelection;
use crate::error::{Error, Result};
use crate::memory;
use crate::numeric::{BLOCK_ROWS, DoubleDouble, Precision, Real};
use crate::parallel::{self, Cost, check_interrupt};
use crate::partition::Partition;
use crate::scan::block::Block;
use crate::scan::centering::Centering;
use crate::scan::plan::{CONSTANT_SLOT, Plan};
use crate::scan::statistics::ScanStatistics;

/// The blocks, or the groups, between two checks for an interrupt.
const INTERRUPT_INTERVAL: usize = 16;

#[derive(Clone, Copy)]
pub struct GroupedCovariance<'a> {
    pub vcov_type: VcovType,
    /// For Newey-West errors, which follow the order of the rows.
    pub lag: usize,
    /// For clustered errors: each row's cluster, and the number of clusters in all groups together.
    pub clusters: &'a [i32],
    pub cluster_count: usize,
}

/// NaN where a group has no fit, except for `nobs`. If that is positive even so, the group has values out of range.
#[derive(Clone, Copy)]
pub struct GroupStatistics {
    pub nobs: f64,
    pub rank: f64,
    pub rss: f64,
    pub ess: f64,
    pub log_weights: f64,
    pub weight_sum: f64,
    pub f_statistic: f64,
    pub df_test: f64,
}

impl GroupStatistics {
    const UNDEFINED: Self = Self {
        nobs: f64::NAN,
        rank: f64::NAN,
        rss: f64::NAN,
        ess: f64::NAN,
        log_weights: f64::NAN,
        weight_sum: f64::NAN,
        f_statistic: f64::NAN,
        df_test: f64::NAN,
    };
}

pub struct GroupedEstimates {
    pub statistics: Vec<GroupStatistics>,
    /// These three are in row-major order, with a row for each group and a column for each reported slot.
    pub estimates: Vec<f64>,
    pub standard_errors: Vec<f64>,
    pub t_values: Vec<f64>,
}

pub struct GroupedEstimator<'a> {
    pub plan: &'a Plan,
    pub policy: &'a FitPolicy,
    /// `max_rank` is set for each group.
    pub options: SolverOptions<'a>,
    pub covariance: GroupedCovariance<'a>,
    /// The slots whose coefficients are reported, in order.
    pub reported_slots: &'a [usize],
    /// For each slot, whether its being aliased makes the other coefficients of the alias inestimable.
    pub is_checked: &'a [bool],
}

/// One thread's blocks.
struct Blocks<'a> {
    double: Block<'a, f64>,
    extended: Option<Block<'a, DoubleDouble>>,
}

impl<'a> Blocks<'a> {
    fn get_extended(&mut self) -> &mut Block<'a, DoubleDouble> {
        self.extended.get_or_insert_with(|| Block::new(self.double.plan))
    }
}

fn split_into_blocks(rows: &[u32]) -> impl Iterator<Item = RowSelection<'_>> {
    rows.chunks(BLOCK_ROWS).map(|rows| {
        let range = rows[0] as usize..rows[rows.len() - 1] as usize + 1;
        if range.len() == rows.len() { RowSelection::Range(range) } else { RowSelection::Indices(rows) }
    })
}

/// The pass `request` over one group. There are no moments if no row is used.
fn compute_group_moments<T: Real>(
    block: &mut Block<T>,
    rows: &[u32],
    request: &PassRequest,
) -> Result<(Option<Moments>, ScanStatistics)> {
    let mut accumulator = MomentsAccumulator::<T>::new(block.plan);
    let mut centering = request.centering.clone();
    block.filter.statistics = ScanStatistics::default();
    for (number, selection) in (1..).zip(split_into_blocks(rows)) {
        if number % INTERRUPT_INTERVAL == 0 {
            check_interrupt()?;
        }
        block.load(&selection)?;
        if centering.is_none() {
            centering = block.estimate_shift().map(Centering::from_shift);
        }
        centering.iter().for_each(|centering| accumulator.add(block, centering));
    }
    let statistics = std::mem::take(&mut block.filter.statistics);
    let centering = centering.filter(|_| statistics.used_count > 0);
    Ok((centering.map(|centering| accumulator.finish(centering.shift)), statistics))
}

/// Calls `visit` with each block of a group whose moments were the last thing that `block` computed.
fn revisit_blocks<T: Real>(
    block: &mut Block<T>,
    rows: &[u32],
    mut visit: impl FnMut(&mut Block<T>, &RowSelection) -> Result<()>,
) -> Result<()> {
    for selection in split_into_blocks(rows) {
        // A group of one block is still loaded.
        if rows.len() > BLOCK_ROWS {
            check_interrupt()?;
            block.load(&selection)?;
        }
        visit(block, &selection)?;
    }
    Ok(())
}

impl GroupedEstimator<'_> {
    /// Follows the policy from `first_request`. There is no covariance if no row is used, or a value is out of range.
    fn fit_group(
        &self,
        blocks: &mut Blocks,
        rows: &[u32],
        first_request: &PassRequest,
    ) -> Result<(Option<Covariance>, ScanStatistics)> {
        let mut request = Cow::Borrowed(first_request);
        loop {
            let (moments, statistics) = match request.precision {
                Precision::Double => compute_group_moments(&mut blocks.double, rows, &request)?,
                Precision::Extended => compute_group_moments(blocks.get_extended(), rows, &request)?,
            };
            let Some(moments) = moments else { return Ok((None, statistics)) };
            let options = SolverOptions { max_rank: statistics.used_count, ..self.options };
            let fit = match self.policy.choose_next_step(&request, Arc::new(moments), &options) {
                Ok(Step::Done(fit)) => fit,
                Ok(Step::Pass(next_request)) => {
                    request = Cow::Owned(next_request);
                    continue;
                }
                Err(Error::OutOfRange { .. }) => return Ok((None, statistics)),
                Err(error) => return Err(error),
            };
            let covariance = match request.precision {
                Precision::Double => self.compute_covariance(&mut blocks.double, rows, statistics.used_count, fit),
                Precision::Extended => self.compute_covariance(blocks.get_extended(), rows, statistics.used_count, fit),
            };
            match covariance {
                Err(Error::Imprecise) if request.precision == Precision::Double => {
                    request = Cow::Owned(request.to_extended())
                }
                covariance => return Ok((Some(covariance?), statistics)),
            }
        }
    }

    fn compute_covariance<T: Real>(
        &self,
        block: &mut Block<T>,
        rows: &[u32],
        row_count: usize,
        fit: LeastSquaresFit,
    ) -> Result<Covariance> {
        let GroupedCovariance { vcov_type, lag, .. } = self.covariance;
        let parameter_count = self.options.order.len() - fit.solution.aliases.len();
        let df_resid = row_count - parameter_count;
        if vcov_type == VcovType::Iid {
            return Ok(Covariance::from_iid(fit, df_resid));
        }
        let centering = Centering::from_shift(fit.moments.shift.clone());
        let inverse = fit.solution.inverse.clone();
        let model = FittedModel::new(centering, &fit.solution.coefficients, inverse, fit.moments.gram.clone());
        let (meat, group_count) = match vcov_type {
            VcovType::Cluster => {
                let (meat, cluster_count) = self.compute_cluster_meat(block, rows, &model)?;
                ((cluster_count > 1).then_some(meat), Some(cluster_count))
            }
            VcovType::NeweyWest if lag >= row_count => (None, None),
            VcovType::NeweyWest => {
                let mut accumulator = HacAccumulator::new(self.plan.slot_count(), lag, rows.len());
                revisit_blocks(block, rows, |block, _| {
                    compute_scores(block, &model);
                    accumulator.add(block);
                    Ok(())
                })?;
                (Some(Meat::from_matrix(accumulator.finish().into_meat(lag))), None)
            }
            _ => {
                let mut accumulator = RowMeatAccumulator::new(self.plan, vcov_type);
                revisit_blocks(block, rows, |block, _| accumulator.add(block, &model, 0))?;
                (Some(accumulator.finish()), None)
            }
        };
        let counts = SampleCounts { row_count, df_resid, parameter_count, group_count, has_absorbed_effects: false };
        Covariance::from_meat(fit.clone(), meat.as_ref(), counts.compute_small_sample_factor(vcov_type), &counts, &fit)
    }

    /// With the number of clusters that the group has.
    fn compute_cluster_meat<T: Real>(
        &self,
        block: &mut Block<T>,
        rows: &[u32],
        model: &FittedModel,
    ) -> Result<(Meat, usize)> {
        let GroupedCovariance { clusters, cluster_count, .. } = self.covariance;
        let mut sums = GroupSums::<T>::new(rows.len().min(cluster_count), self.plan.slot_count())?;
        let mut local_codes = HashMap::new();
        let mut block_codes = [0; BLOCK_ROWS];
        let mut row_major = RowMajorBlock::default();
        revisit_blocks(block, rows, |block, selection| {
            compute_scores(block, model);
            for row in (0..block.row_count).filter(|&row| block.filter.weights[row] > 0.0) {
                let next_code = local_codes.len() as i32;
                memory::reserve_entry(&mut local_codes);
                block_codes[row] = *local_codes.entry(clusters[selection.get_row_index(row)]).or_insert(next_code);
            }
            row_major.copy_from(block);
            sums.add(block, &row_major, &block_codes);
            Ok(())
        })?;
        let table = &sums.table[..local_codes.len() * sums.width];
        Ok((Meat::from_matrix(compute_cross_products(table, sums.width, self.plan.slot_count())), local_codes.len()))
    }

    /// Fills the group's `table`. `slope_slots` is scratch space.
    fn summarize_group(
        &self,
        covariance: &Covariance,
        slope_slots: &mut Vec<usize>,
        mut table: CoefficientTable,
    ) -> Result<GroupStatistics> {
        let LeastSquaresFit { moments, solution } = &covariance.fit;
        let is_inestimable =
            (!solution.aliases.is_empty()).then(|| find_inestimable(&covariance.fit, &self.options, self.is_checked));
        table.fill(covariance, self.reported_slots, |slot| is_inestimable.as_ref().is_some_and(|flags| flags[slot]));
        slope_slots.clear();
        slope_slots.extend(self.reported_slots.iter().filter(|&&slot| slot != CONSTANT_SLOT && solution.is_kept(slot)));
        Ok(GroupStatistics {
            rank: (self.options.order.len() - solution.aliases.len()) as f64,
            rss: solution.rss,
            ess: solution.compute_explained_sum_squares(),
            log_weights: moments.log_weights,
            weight_sum: moments.get_weight_sum(),
            f_statistic: compute_overall_f(covariance, slope_slots)?,
            df_test: covariance.df as f64,
            ..GroupStatistics::UNDEFINED
        })
    }

    /// The results of each of `groups`.
    pub fn fit_groups(&self, partition: &Partition, groups: &[i32]) -> Result<(GroupedEstimates, ScanStatistics)> {
        let width = self.reported_slots.len();
        let mut results = GroupedEstimates {
            statistics: memory::allocate_filled(GroupStatistics::UNDEFINED, groups.len()),
            estimates: memory::allocate_zeroed(groups.len() * width),
            standard_errors: memory::allocate_zeroed(groups.len() * width),
            t_values: memory::allocate_zeroed(groups.len() * width),
        };
        if groups.is_empty() {
            return Ok((results, ScanStatistics::default()));
        }
        let fixed_shift = (!self.options.order.contains(&CONSTANT_SLOT)).then(|| vec![0.0; self.plan.slot_count()]);
        let first_request = self.policy.plan_first_pass(self.plan.slot_count(), None, fixed_shift);

        let fit_chunk = |(groups, group_statistics, mut tables): (&[i32], &mut [GroupStatistics], CoefficientTable)| {
            let mut blocks = Blocks { double: Block::new(self.plan), extended: None };
            let mut slope_slots = Vec::new();
            let mut total = ScanStatistics::default();
            for index in 0..groups.len() {
                if (index + 1) % INTERRUPT_INTERVAL == 0 {
                    check_interrupt()?;
                }
                if let Some(&next_group) = groups.get(index + 1) {
                    self.plan.program.prefetch_rows(partition.get_rows(next_group as usize));
                }
                let rows = partition.get_rows(groups[index] as usize);
                let (covariance, statistics) = self.fit_group(&mut blocks, rows, &first_request)?;
                let mut table = tables.split_off_front(width);
                match &covariance {
                    Some(covariance) => {
                        group_statistics[index] = self.summarize_group(covariance, &mut slope_slots, table)?
                    }
                    None => table.fill_undefined(),
                }
                group_statistics[index].nobs = statistics.used_count as f64;
                total.merge(statistics);
            }
            Ok(total)
        };
        let row_count: usize = groups.iter().map(|&group| partition.get_rows(group as usize).len()).sum();
        let Cost { row, chunk } = self.plan.estimate_quadratic_cost(false);
        let nanoseconds = 4.0 * row * row_count as f64 + chunk * groups.len() as f64;
        let chunk_size = groups.len().div_ceil(((nanoseconds / 1e5) as usize).clamp(1, 256));
        let GroupedEstimates { statistics, estimates, standard_errors, t_values } = &mut results;
        let mut tables = CoefficientTable { estimates, standard_errors, t_values };
        let chunks = groups.chunks(chunk_size).zip(statistics.chunks_mut(chunk_size));
        let chunks =
            chunks.map(|(groups, statistics)| (groups, statistics, tables.split_off_front(groups.len() * width)));
        let scan_statistics = parallel::reduce(chunks, fit_chunk, ScanStatistics::merge)?;
        Ok((results, scan_statistics))
    }
}
