//! The solver treats `A X = B` for eight right-hand sides at once, one in each SIMD lane. `X` and `B` are stored by
//! rows, as slices of [`RhsBlock`], so that one cache line serves all the right-hand sides of a level.

use std::ops::{Add, Mul, Sub};

pub const RHS_COUNT: usize = 8;

/// One value for each right-hand side.
#[repr(C, align(64))]
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
pub struct RhsBlock(pub [f64; RHS_COUNT]);

macro_rules! impl_lanewise {
    ($($operation:ident $method:ident),*) => {$(
        impl $operation for RhsBlock {
            type Output = Self;
            #[inline(always)]
            fn $method(mut self, other: Self) -> Self {
                for lane in 0..RHS_COUNT {
                    self.0[lane] = self.0[lane].$method(other.0[lane]);
                }
                self
            }
        }
    )*};
}
impl_lanewise!(Add add, Sub sub, Mul mul);

impl RhsBlock {
    pub const ZERO: Self = Self([0.0; RHS_COUNT]);

    #[inline(always)]
    pub fn splat(value: f64) -> Self {
        Self([value; RHS_COUNT])
    }

    /// Pads `values` with zeros.
    #[inline(always)]
    pub fn from_slice(values: &[f64]) -> Self {
        Self(std::array::from_fn(|lane| *values.get(lane).unwrap_or(&0.0)))
    }

    /// The sum of `values` at the indices `levels`, which must not be empty.
    #[inline(always)]
    pub fn gather_sum(values: &[RhsBlock], levels: &[u32]) -> Self {
        let mut sum = values[levels[0] as usize];
        for &level in &levels[1..] {
            sum = sum + values[level as usize];
        }
        sum
    }

    /// Adds `self` to `values` at each of the indices `levels`.
    #[inline(always)]
    pub fn scatter_add(self, values: &mut [RhsBlock], levels: &[u32]) {
        for &level in levels {
            values[level as usize] = values[level as usize] + self;
        }
    }
}
