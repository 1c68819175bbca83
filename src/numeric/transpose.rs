//! Matrix transposition: for arrays in C order, and for tables with a row for each level.

/// `target[c * target_stride + r] = source[r * source_stride + c]` for `r < row_count` and `c < column_count`.
pub fn transpose(
    source: &[f64],
    source_stride: usize,
    target: &mut [f64],
    target_stride: usize,
    row_count: usize,
    column_count: usize,
) {
    if row_count == 0 || column_count == 0 {
        return;
    }
    assert!(
        (row_count - 1) * source_stride + column_count <= source.len()
            && (column_count - 1) * target_stride + row_count <= target.len()
    );
    #[cfg(target_arch = "x86_64")]
    if row_count >= 4 && column_count >= 4 && !matches!(super::simd::get_instruction_set().arch, pulp::Arch::Scalar) {
        // SAFETY: every instruction set but the scalar one has AVX, and the assertion bounds both matrices.
        return unsafe {
            transpose_avx(source.as_ptr(), source_stride, target.as_mut_ptr(), target_stride, row_count, column_count)
        };
    }
    for c in 0..column_count {
        for (r, target) in target[c * target_stride..][..row_count].iter_mut().enumerate() {
            *target = source[r * source_stride + c];
        }
    }
}

/// Tiles of 4 by 4. The last tile in each dimension overlaps its neighbor, so there is no remainder.
///
/// # Safety
/// The processor has AVX, both matrices are in bounds, and each has at least four rows and columns.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
unsafe fn transpose_avx(
    source: *const f64,
    source_stride: usize,
    target: *mut f64,
    target_stride: usize,
    row_count: usize,
    column_count: usize,
) {
    use std::arch::x86_64::*;
    for band_start in (0..row_count).step_by(32) {
        for c in (0..column_count).step_by(4).map(|c| c.min(column_count - 4)) {
            for r in (band_start..row_count.min(band_start + 32)).step_by(4).map(|r| r.min(row_count - 4)) {
                // SAFETY: rows `r..r + 4` and columns `c..c + 4` are inside the matrices.
                unsafe {
                    let source = source.add(r * source_stride + c);
                    let target = target.add(c * target_stride + r);
                    for half in [0, 2] {
                        let even = _mm256_loadu2_m128d(source.add(2 * source_stride + half), source.add(half));
                        let odd =
                            _mm256_loadu2_m128d(source.add(3 * source_stride + half), source.add(source_stride + half));
                        _mm256_storeu_pd(target.add(half * target_stride), _mm256_unpacklo_pd(even, odd));
                        _mm256_storeu_pd(target.add((half + 1) * target_stride), _mm256_unpackhi_pd(even, odd));
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn transpose_writes_every_entry_and_leaves_the_padding() {
        for (row_count, column_count) in [(1, 1), (3, 9), (4, 4), (33, 5), (70, 11)] {
            let source: Vec<f64> = (1..=row_count * (column_count + 2)).map(|i| i as f64).collect();
            let mut target = vec![0.0; column_count * (row_count + 1)];
            super::transpose(&source, column_count + 2, &mut target, row_count + 1, row_count, column_count);
            for (i, &value) in target.iter().enumerate() {
                let (c, r) = (i / (row_count + 1), i % (row_count + 1));
                assert_eq!(value, if r < row_count { source[r * (column_count + 2) + c] } else { 0.0 });
            }
        }
    }
}
