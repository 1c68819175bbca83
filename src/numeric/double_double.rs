//! Double-double numbers (Dekker 1971; Hida, Li and Bailey 2001), and the trait that lets one algorithm run in either
//! precision.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use bytemuck::{Pod, Zeroable};

/// The unevaluated sum `hi + lo`: about 106 bits.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Pod, Zeroable)]
pub struct DoubleDouble {
    pub hi: f64,
    pub lo: f64,
}

/// `a + b` exactly.
#[inline(always)]
pub fn two_sum(a: f64, b: f64) -> DoubleDouble {
    let hi = a + b;
    let b_virtual = hi - a;
    DoubleDouble { hi, lo: (a - (hi - b_virtual)) + (b - b_virtual) }
}

/// `a * b` exactly.
#[inline(always)]
pub fn two_product(a: f64, b: f64) -> DoubleDouble {
    let hi = a * b;
    DoubleDouble { hi, lo: a.mul_add(b, -hi) }
}

/// `a + b` exactly, if `|a| >= |b|`.
#[inline(always)]
fn fast_two_sum(a: f64, b: f64) -> DoubleDouble {
    let hi = a + b;
    DoubleDouble { hi, lo: b - (hi - a) }
}

impl From<f64> for DoubleDouble {
    #[inline(always)]
    fn from(hi: f64) -> Self {
        Self { hi, lo: 0.0 }
    }
}

impl Add for DoubleDouble {
    type Output = Self;
    /// The error is a few units of 2^-106 of the larger operand.
    #[inline(always)]
    fn add(self, other: Self) -> Self {
        let sum = two_sum(self.hi, other.hi);
        fast_two_sum(sum.hi, sum.lo + (self.lo + other.lo))
    }
}

impl AddAssign for DoubleDouble {
    #[inline(always)]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Neg for DoubleDouble {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self { hi: -self.hi, lo: -self.lo }
    }
}

impl Sub for DoubleDouble {
    type Output = Self;
    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for DoubleDouble {
    type Output = Self;
    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        let product = two_product(self.hi, other.hi);
        fast_two_sum(product.hi, self.hi.mul_add(other.lo, self.lo.mul_add(other.hi, product.lo)))
    }
}

impl Div for DoubleDouble {
    type Output = Self;
    #[inline(always)]
    fn div(self, other: Self) -> Self {
        let quotient = self.hi / other.hi;
        fast_two_sum(quotient, (self - other * quotient.into()).hi / other.hi)
    }
}

/// Names a [`Real`] at run time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    Double,
    Extended,
}

/// `f64` or [`DoubleDouble`].
pub trait Real:
    Pod
    + Send
    + Sync
    + From<f64>
    + Into<DoubleDouble>
    + AddAssign
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const EXTENDED: bool;
    const PRECISION: Precision = if Self::EXTENDED { Precision::Extended } else { Precision::Double };
    const ZERO: Self;
    fn from_double_double(value: DoubleDouble) -> Self;
    fn hi(self) -> f64;
    fn sqrt(self) -> Self;
    /// `self + a * b`
    fn add_product(self, a: Self, b: Self) -> Self;

    #[inline(always)]
    fn to_double_double(self) -> DoubleDouble {
        self.into()
    }
}

impl Real for f64 {
    const EXTENDED: bool = false;
    const ZERO: Self = 0.0;

    #[inline(always)]
    fn from_double_double(value: DoubleDouble) -> Self {
        value.hi
    }
    #[inline(always)]
    fn hi(self) -> f64 {
        self
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        f64::sqrt(self)
    }
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        a.mul_add(b, self)
    }
}

impl Real for DoubleDouble {
    const EXTENDED: bool = true;
    const ZERO: Self = DoubleDouble { hi: 0.0, lo: 0.0 };

    #[inline(always)]
    fn from_double_double(value: DoubleDouble) -> Self {
        value
    }
    #[inline(always)]
    fn hi(self) -> f64 {
        self.hi
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        let estimate = self.hi.sqrt();
        let newton_step = (self - two_product(estimate, estimate)).hi / (2.0 * estimate);
        fast_two_sum(estimate, if estimate > 0.0 { newton_step } else { 0.0 })
    }
    #[inline(always)]
    fn add_product(self, a: Self, b: Self) -> Self {
        self + a * b
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn to_integer(value: DoubleDouble) -> i128 {
        value.hi as i128 + value.lo as i128
    }

    #[test]
    fn integers_of_100_bits_are_exact() {
        let a = (1i128 << 50) + 12_345;
        let b = (1i128 << 50) - 98_765;
        let product = DoubleDouble::from(a as f64) * DoubleDouble::from(b as f64);
        assert_eq!(to_integer(product), a * b);
        assert_eq!(to_integer(product + 1.0.into()), a * b + 1);
        assert_eq!(to_integer(product / DoubleDouble::from(b as f64)), a);
    }

    #[test]
    fn square_of_the_square_root_is_the_argument() {
        let root = DoubleDouble::from(2.0).sqrt();
        assert!((root * root - 2.0.into()).hi.abs() < 1e-31);
        assert_eq!(DoubleDouble::ZERO.sqrt(), DoubleDouble::ZERO);
    }
}
