//! The supernodal sparse Cholesky factorization `L L'` of the scaled Schur complement `S`, and its selected inverse.
//!
//! `S` is singular. One level in each connected component is constrained to zero, and so is any other level whose pivot
//! vanishes. The inverse of the submatrix of the free levels, padded with zeros, is a generalized inverse of `S`.

use faer::dyn_stack::{MemBuffer, MemStack, StackReq};
use faer::linalg::cholesky::ldlt::factor::LdltRegularization;
use faer::linalg::cholesky::llt::inverse as llt_inverse;
use faer::linalg::matmul::matmul;
use faer::linalg::triangular_solve::solve_upper_triangular_in_place;
use faer::sparse::linalg::SupernodalThreshold;
use faer::sparse::linalg::cholesky::supernodal::{SupernodalLltRef, SymbolicSupernodalCholesky};
use faer::sparse::linalg::cholesky::{
    CholeskySymbolicParams, LltRef, SymbolicCholesky, SymbolicCholeskyRaw, SymmetricOrdering,
    factorize_symbolic_cholesky,
};
use faer::sparse::{FaerError, SparseColMatRef, SymbolicSparseColMatRef};
use faer::{Accum, Conj, Mat, MatMut, Par, Side};

use super::components::label_components;
use super::reduced_system::ReducedSystem;
use super::rhs_block::{RHS_COUNT, RhsBlock};
use super::schur_complement::build_schur_complement;
use crate::error::{Error, Result};
use crate::memory;
use crate::parallel::check_interrupt;

/// Replaces a vanishing pivot. It is so large that the solution is zero at the pivot's level.
const REPLACEMENT_PIVOT: f64 = 1e60;

type Supernodes = SymbolicSupernodalCholesky<u32>;

/// The maximum cost of a factorization. Both limits are checked before the numeric factor is allocated.
#[derive(Clone, Copy)]
pub struct FactorizationLimits {
    max_entries: usize,
    max_multiplications: f64,
}

impl FactorizationLimits {
    /// About one second. Beyond that, conjugate gradients without the factor are as fast.
    pub const FIT: Self = Self { max_entries: 30_000_000, max_multiplications: 2e10 };
    /// The factor and its selected inverse take 2 GB together.
    pub const LEVERAGE: Self = Self { max_entries: 125_000_000, max_multiplications: 1e12 };
}

pub struct SparseCholesky {
    symbolic: SymbolicCholesky<u32>,
    values: Vec<f64>,
    /// Scales `S` to a diagonal of at most 1; zero for a level that is constrained before the factorization.
    scale: Vec<f64>,
    pub rank: usize,
}

fn allocate_scratch(requirement: StackReq) -> MemBuffer {
    memory::check_allocation(MemBuffer::try_new(requirement))
}

fn build_matrix(row_count: usize, column_count: usize, get_entry: impl FnMut(usize, usize) -> f64) -> Mat<f64> {
    let mut matrix = Mat::new();
    memory::check_allocation(matrix.try_reserve(row_count, column_count));
    matrix.resize_with(row_count, column_count, get_entry);
    matrix
}

fn get_supernodes(symbolic: &SymbolicCholesky<u32>) -> &Supernodes {
    match symbolic.raw() {
        SymbolicCholeskyRaw::Supernodal(supernodes) => supernodes,
        SymbolicCholeskyRaw::Simplicial(_) => unreachable!("the symbolic analysis is configured to be supernodal"),
    }
}

fn count_columns(supernodes: &Supernodes, node: usize) -> usize {
    (supernodes.supernode_end()[node] - supernodes.supernode_begin()[node]) as usize
}

/// The cost of the numeric factorization.
fn count_multiplications(supernodes: &Supernodes) -> f64 {
    let count_for_node = |node: usize| {
        let width = count_columns(supernodes, node) as f64;
        let pattern_size = supernodes.supernode(node).pattern().len() as f64;
        width * (width * width / 6.0 + (width + pattern_size) * pattern_size / 2.0)
    };
    (0..supernodes.n_supernodes()).map(count_for_node).sum()
}

/// The reciprocal square root of the Jacobi diagonal, with zero for the level of maximum weight in each component of
/// each retained effect.
fn compute_scale(system: &ReducedSystem) -> Vec<f64> {
    let diagonal = &system.jacobi_diagonal;
    let mut scale: Vec<f64> =
        memory::collect(diagonal.iter().map(|&weight| if weight > 0.0 { 1.0 / weight.sqrt() } else { 0.0 }));
    for effect in system.iter_retained_effects() {
        let labels = label_components(system, system.eliminated_effect, effect).1;
        let offset = system.offsets[effect];
        let mut reference_levels: Vec<usize> = memory::collect(offset..offset + labels.len());
        for (level, &label) in (offset..).zip(&labels) {
            if diagonal[level] > diagonal[reference_levels[label as usize]] {
                reference_levels[label as usize] = level;
            }
        }
        labels.iter().for_each(|&label| scale[reference_levels[label as usize]] = 0.0);
    }
    scale
}

/// Converts `values` from `L D L'` to `L L'`, and returns the number of pivots that equal `REPLACEMENT_PIVOT`.
fn convert_ldlt_to_llt(supernodes: &Supernodes, values: &mut [f64]) -> usize {
    let mut replaced_count = 0;
    for node in 0..supernodes.n_supernodes() {
        let width = count_columns(supernodes, node);
        let height = width + supernodes.supernode(node).pattern().len();
        let block = &mut values[supernodes.col_ptr_for_val()[node] as usize..][..height * width];
        for (j, column) in block.chunks_exact_mut(height).enumerate() {
            replaced_count += usize::from(column[j] == REPLACEMENT_PIVOT);
            let sqrt_pivot = column[j].sqrt();
            column[j] = sqrt_pivot;
            column[j + 1..].iter_mut().for_each(|entry| *entry *= sqrt_pivot);
        }
    }
    replaced_count
}

impl SparseCholesky {
    /// Returns `None` if the factorization exceeds `limits` or fails in double precision.
    pub fn new(system: &ReducedSystem, limits: FactorizationLimits) -> Result<Option<Self>> {
        let size = system.size();
        let scale = compute_scale(system);
        let matrix = build_schur_complement(system, &scale, limits.max_multiplications / 10.0, limits.max_entries / 4)?;
        let Some(matrix) = matrix else { return Ok(None) };
        // The upper triangle by rows is the lower triangle by columns.
        let column_starts = memory::collect(matrix.row_starts.iter().map(|&start| start as u32));
        let pattern = SymbolicSparseColMatRef::new_checked(size, size, &column_starts, None, &matrix.columns);
        // A negative threshold selects the supernodal algorithm even for a diagonal matrix.
        let options =
            CholeskySymbolicParams { supernodal_flop_ratio_threshold: SupernodalThreshold(-1.0), ..Default::default() };
        let symbolic = match factorize_symbolic_cholesky(pattern, Side::Lower, SymmetricOrdering::Amd, options) {
            Ok(symbolic) => symbolic,
            Err(FaerError::OutOfMemory) => return Err(Error::OutOfMemory),
            Err(_) => return Ok(None),
        };
        let supernodes = get_supernodes(&symbolic);
        if symbolic.len_val() > limits.max_entries || count_multiplications(supernodes) > limits.max_multiplications {
            return Ok(None);
        }
        check_interrupt()?;

        // With two effects the components account for every null direction, so a small pivot is not a rounded zero.
        let may_be_singular = system.cells.retained_effect_count > 1;
        // Factor as `L D L'`: faer's `L L'` does not store a replaced pivot on the diagonal, and later divides by it.
        let signs = memory::allocate_filled(1, size);
        let regularization = LdltRegularization {
            dynamic_regularization_signs: Some(&signs),
            dynamic_regularization_delta: REPLACEMENT_PIVOT,
            dynamic_regularization_epsilon: if may_be_singular { 1e-10 } else { 1e-15 },
        };
        let mut values = memory::allocate_zeroed::<f64>(symbolic.len_val());
        let mut scratch =
            allocate_scratch(symbolic.factorize_numeric_ldlt_scratch::<f64>(Par::Seq, Default::default()));
        let matrix = SparseColMatRef::new(pattern, &matrix.values);
        let stack = MemStack::new(&mut scratch);
        let has_failed = symbolic
            .factorize_numeric_ldlt(
                &mut values,
                matrix,
                Side::Lower,
                regularization,
                Par::Seq,
                stack,
                Default::default(),
            )
            .is_err();
        if has_failed {
            return Ok(None);
        }
        let replaced_count = convert_ldlt_to_llt(supernodes, &mut values);
        if replaced_count > 0 && !may_be_singular {
            // The weights are so unequal that a nonzero pivot was lost to rounding in double precision.
            return Ok(None);
        }
        let rank = scale.iter().filter(|&&factor| factor > 0.0).count() - replaced_count;
        Ok(Some(Self { symbolic, values, scale, rank }))
    }

    pub fn size(&self) -> usize {
        self.scale.len()
    }

    /// Multiplies `rhs` by the generalized inverse of `S`.
    pub fn solve(&self, rhs: &[RhsBlock]) -> Vec<RhsBlock> {
        let mut solution = build_matrix(rhs.len(), RHS_COUNT, |level, lane| rhs[level].0[lane] * self.scale[level]);
        let mut scratch = allocate_scratch(self.symbolic.solve_in_place_scratch::<f64>(RHS_COUNT, Par::Seq));
        let lower = LltRef::new(&self.symbolic, &self.values);
        lower.solve_in_place_with_conj(Conj::No, solution.as_mut(), Par::Seq, MemStack::new(&mut scratch));
        let unscale_row =
            |level: usize| RhsBlock(std::array::from_fn(|lane| solution[(level, lane)] * self.scale[level]));
        memory::collect((0..rhs.len()).map(unscale_row))
    }

    /// The entries of the inverse `Z` in the sparsity pattern of `L` (Takahashi, Fagan and Chin 1973), from the last
    /// supernode to the first. With `Y = L21 L11^-1`: `Z21 = -Z22 Y` and `Z11 = (L11 L11')^-1 - Y' Z21`.
    pub fn compute_selected_inverse(&self) -> Result<SelectedInverse> {
        let supernodes = get_supernodes(&self.symbolic);
        let lower = SupernodalLltRef::new(supernodes, &self.values);
        let column_supernodes = (0..supernodes.n_supernodes())
            .flat_map(|node| std::iter::repeat_n(node as u32, count_columns(supernodes, node)));
        let mut inverse = SelectedInverse {
            values: memory::allocate_zeroed(self.values.len()),
            column_supernodes: memory::collect(column_supernodes),
        };
        for node in (0..supernodes.n_supernodes()).rev() {
            check_interrupt()?;
            let supernode = lower.supernode(node);
            let pattern = supernode.pattern();
            let width = supernode.val().ncols();
            let height = width + pattern.len();
            let (l11, l21) = supernode.val().split_at_row(width);
            let mut y_transpose = build_matrix(l21.ncols(), l21.nrows(), |i, j| l21[(j, i)]);
            solve_upper_triangular_in_place(l11.transpose(), y_transpose.as_mut(), Par::Seq);
            let z22 = build_matrix(pattern.len(), pattern.len(), |i, j| {
                let entry = inverse.get_permuted_entry(supernodes, pattern[i], pattern[j]);
                entry.expect("the rows of a supernode form a clique")
            });
            let block = &mut inverse.values[supernodes.col_ptr_for_val()[node] as usize..][..height * width];
            let (mut z11, mut z21) = MatMut::from_column_major_slice_mut(block, height, width).split_at_row_mut(width);
            matmul(z21.as_mut(), Accum::Replace, &z22, y_transpose.transpose(), -1.0, Par::Seq);
            let mut scratch = allocate_scratch(llt_inverse::inverse_scratch::<f64>(width, Par::Seq));
            llt_inverse::inverse(z11.as_mut(), l11, Par::Seq, MemStack::new(&mut scratch));
            matmul(z11, Accum::Add, &y_transpose, z21.as_ref(), -1.0, Par::Seq);
        }
        Ok(inverse)
    }
}

pub struct SelectedInverse {
    /// Has the same layout as the values of the factor.
    values: Vec<f64>,
    /// The supernode of each column.
    column_supernodes: Vec<u32>,
}

impl SelectedInverse {
    /// `i` and `j` are indices in the fill-reducing order.
    #[inline(always)]
    fn get_permuted_entry(&self, supernodes: &Supernodes, i: u32, j: u32) -> Option<f64> {
        let (row, column) = (i.max(j), i.min(j));
        let node = self.column_supernodes[column as usize] as usize;
        let (begin, end) = (supernodes.supernode_begin()[node], supernodes.supernode_end()[node]);
        let pattern = supernodes.supernode(node).pattern();
        let width = (end - begin) as usize;
        let height = width + pattern.len();
        let row_offset = if row < end { (row - begin) as usize } else { width + pattern.binary_search(&row).ok()? };
        let column_start = supernodes.col_ptr_for_val()[node] as usize + (column - begin) as usize * height;
        Some(self.values[column_start + row_offset])
    }

    /// The entry of the generalized inverse of `S`, or `None` outside the sparsity pattern of `factor`. The pattern
    /// includes every pair of levels that occur in the same linking group.
    pub fn get_entry(&self, factor: &SparseCholesky, first_level: u32, second_level: u32) -> Option<f64> {
        let scale = factor.scale[first_level as usize] * factor.scale[second_level as usize];
        if scale == 0.0 {
            return Some(0.0);
        }
        let permute_level =
            |level: u32| factor.symbolic.perm().map_or(level, |permutation| permutation.arrays().1[level as usize]);
        let supernodes = get_supernodes(&factor.symbolic);
        Some(scale * self.get_permuted_entry(supernodes, permute_level(first_level), permute_level(second_level))?)
    }
}
