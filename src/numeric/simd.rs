//! Run-time choice of the instruction set, and vectors of either precision.

use std::sync::OnceLock;

use pulp::{Arch, Simd};

use super::double_double::{DoubleDouble, Real, two_sum};

#[derive(Clone, Copy)]
pub struct InstructionSet {
    /// The value of `BETAHAT_SIMD` that selects it.
    pub name: &'static str,
    pub arch: Arch,
}

static INSTRUCTION_SET: OnceLock<InstructionSet> = OnceLock::new();

/// The instruction sets that this processor supports, widest first.
fn detect_instruction_sets() -> Vec<InstructionSet> {
    let mut supported = Vec::new();
    #[cfg(target_arch = "x86_64")]
    {
        supported.extend(pulp::x86::V4::try_new().map(|simd| InstructionSet { name: "avx512", arch: Arch::V4(simd) }));
        supported.extend(pulp::x86::V3::try_new().map(|simd| InstructionSet { name: "avx2", arch: Arch::V3(simd) }));
    }
    #[cfg(target_arch = "aarch64")]
    supported
        .extend(pulp::aarch64::Neon::try_new().map(|simd| InstructionSet { name: "neon", arch: Arch::Neon(simd) }));
    supported.push(InstructionSet { name: "scalar", arch: Arch::Scalar });
    supported
}

/// The instruction set that `BETAHAT_SIMD` names if the processor supports it, and otherwise the widest one.
#[inline(always)]
pub fn get_instruction_set() -> InstructionSet {
    *INSTRUCTION_SET.get_or_init(|| {
        let supported = detect_instruction_sets();
        let requested = std::env::var("BETAHAT_SIMD").unwrap_or_default();
        *supported.iter().find(|candidate| candidate.name == requested).unwrap_or(&supported[0])
    })
}

/// The number of doubles in a vector of the selected instruction set.
pub fn get_lane_count() -> usize {
    match get_instruction_set().name {
        "avx512" => 8,
        "avx2" => 4,
        "neon" => 2,
        _ => 1,
    }
}

/// The bound makes the closure a plain `FnOnce`. Any other kind is called through a shim that may not be inlined, and
/// is then compiled for the baseline processor.
#[inline(always)]
pub fn dispatch<R>(body: impl FnOnce() -> R) -> R {
    get_instruction_set().arch.dispatch(body)
}

/// Compiles the expression once for each instruction set, for the compiler to vectorize, and runs the selected version.
/// A function that it calls is vectorized only if it is inlined.
macro_rules! vectorized {
    ($body:expr) => {
        $crate::numeric::simd::dispatch(
            #[inline(always)]
            || $body,
        )
    };
}
pub(crate) use vectorized;

/// Returns the branch-free function `(is_masked, value) -> if is_masked { NaN } else { value }`. In an in-place update,
/// a plain `if` is compiled to a masked store, which AMD processors without AVX-512 run ten times as slowly.
#[inline(always)]
pub fn make_nan_mask() -> impl Fn(bool, f64) -> f64 + Copy {
    let one = std::hint::black_box(1.0);
    move |is_masked, value| value * if is_masked { f64::NAN } else { one }
}

/// Hints that the cache line at `address` will be read soon. The address need not be valid.
#[inline(always)]
pub fn prefetch(address: usize) {
    issue_prefetch::<true>(address)
}

/// Prefetches into the L2 cache, for a line that would be evicted from the L1 cache before it is read.
#[inline(always)]
pub fn prefetch_far(address: usize) {
    issue_prefetch::<false>(address)
}

#[inline(always)]
fn issue_prefetch<const IS_L1: bool>(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and has no observable effect.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _MM_HINT_T1, _mm_prefetch};
        if IS_L1 {
            _mm_prefetch(address as *const i8, _MM_HINT_T0)
        } else {
            _mm_prefetch(address as *const i8, _MM_HINT_T1)
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Splits `addresses` into `tile_count` slices, leaving the first slices empty so that prefetched lines are not evicted
/// before use.
#[inline(always)]
pub fn distribute_prefetches(addresses: &[usize], tile_count: usize) -> impl Iterator<Item = &[usize]> {
    let slices = addresses.chunks(addresses.len().div_ceil(tile_count.max(1)).max(1));
    std::iter::repeat_n(&[][..], tile_count.saturating_sub(slices.len())).chain(slices)
}

/// A vector of numbers of precision `T`. For `f64`, `lo` is never used and the compiler removes it.
#[derive(Clone, Copy)]
pub struct Lanes<S: Simd> {
    pub hi: S::f64s,
    pub lo: S::f64s,
}

impl<S: Simd> Lanes<S> {
    #[inline(always)]
    pub fn splat(simd: S, value: DoubleDouble) -> Self {
        Self { hi: simd.splat_f64s(value.hi), lo: simd.splat_f64s(value.lo) }
    }

    /// Loads the first `S::F64_LANES` of `numbers`. Deinterleaving double-doubles applies a fixed permutation to the
    /// lanes, which `store` inverts.
    #[inline(always)]
    pub fn load<T: Real>(simd: S, numbers: &[T]) -> Self {
        let vectors = S::as_simd_f64s(bytemuck::cast_slice(&numbers[..S::F64_LANES])).0;
        let [hi, lo] =
            if T::EXTENDED { simd.deinterleave_shfl_f64s([vectors[0], vectors[1]]) } else { [vectors[0]; 2] };
        Self { hi, lo }
    }

    #[inline(always)]
    pub fn store<T: Real>(self, simd: S, numbers: &mut [T]) {
        let vectors = S::as_mut_simd_f64s(bytemuck::cast_slice_mut(&mut numbers[..S::F64_LANES])).0;
        if T::EXTENDED {
            [vectors[0], vectors[1]] = simd.interleave_shfl_f64s([self.hi, self.lo]);
        } else {
            vectors[0] = self.hi;
        }
    }

    /// `self + hi + lo`, with the rounding error of the leading sum kept in `lo`. Not normalized.
    #[inline(always)]
    fn add_parts(self, simd: S, hi: S::f64s, lo: S::f64s) -> Self {
        let sum = simd.add_f64s(self.hi, hi);
        let hi_virtual = simd.sub_f64s(sum, self.hi);
        let error =
            simd.add_f64s(simd.sub_f64s(self.hi, simd.sub_f64s(sum, hi_virtual)), simd.sub_f64s(hi, hi_virtual));
        Self { hi: sum, lo: simd.add_f64s(self.lo, simd.add_f64s(error, lo)) }
    }

    /// `self + a * b` (Ogita, Rump and Oishi 2005).
    #[inline(always)]
    pub fn add_product<T: Real>(self, simd: S, a: Self, b: Self) -> Self {
        if !T::EXTENDED {
            return Self { hi: simd.mul_add_e_f64s(a.hi, b.hi, self.hi), lo: self.lo };
        }
        let product = simd.mul_f64s(a.hi, b.hi);
        let error = simd.mul_add_f64s(a.hi, b.hi, simd.neg_f64s(product));
        self.add_parts(simd, product, simd.mul_add_e_f64s(a.hi, b.lo, simd.mul_add_e_f64s(a.lo, b.hi, error)))
    }

    /// Renormalizes so that `lo` is at most half an ulp of `hi`, as a factor of `add_product` requires.
    #[inline(always)]
    pub fn normalize<T: Real>(self, simd: S) -> Self {
        let zero = simd.splat_f64s(0.0);
        if T::EXTENDED { Self { hi: self.hi, lo: zero }.add_parts(simd, self.lo, zero) } else { self }
    }

    #[inline(always)]
    pub fn double(self, simd: S) -> Self {
        Self { hi: simd.add_f64s(self.hi, self.hi), lo: simd.add_f64s(self.lo, self.lo) }
    }

    /// The sum of the lanes.
    #[inline(always)]
    pub fn reduce_sum<T: Real>(mut self, simd: S) -> T {
        if !T::EXTENDED {
            return simd.reduce_sum_f64s(self.hi).into();
        }
        let mut step = S::F64_LANES / 2;
        while step > 0 {
            self = self.add_parts(simd, simd.rotate_right_f64s(self.hi, step), simd.rotate_right_f64s(self.lo, step));
            step /= 2;
        }
        let get_first_lane = |lanes: S::f64s| bytemuck::cast_slice::<_, f64>(&[lanes])[0];
        T::from_double_double(two_sum(get_first_lane(self.hi), get_first_lane(self.lo)))
    }
}
