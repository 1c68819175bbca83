//! The elementwise functions of the formula language, with R's treatment of missing values.

use crate::column::encode::to_small_integer;
use crate::numeric::simd::vectorized;

/// Tables of at most this length are searched by comparisons, which vectorize.
const MAX_SHORT_TABLE_LENGTH: usize = 8;
/// With more breaks than this, binary search is faster than a vectorized comparison with each break.
const MAX_LINEAR_SEARCH_BREAKS: usize = 32;

/// Declares an enum of operations. Each variant has a name in the formula language and an elementwise expression.
macro_rules! define_operations {
    ($family:ident($arguments:pat => $arity:literal) { $($variant:ident $name:literal => $value:expr,)* }) => {
        #[derive(Clone, Copy)]
        pub enum $family { $($variant),* }

        impl $family {
            pub fn from_name(name: &str) -> Option<Self> {
                match name { $($name => Some(Self::$variant),)* _ => None }
            }

            pub fn apply(self, arguments: [&[f64]; $arity], output: &mut [f64]) {
                match self {
                    $(Self::$variant => vectorized!(for ((result, &first), &last) in
                        output.iter_mut().zip(arguments[0]).zip(arguments[$arity - 1])
                    {
                        let $arguments = (first, last);
                        *result = $value;
                    }),)*
                }
            }
        }
    };
}

/// `condition` as 0 or 1, or NaN if `left` or `right` is missing.
#[inline(always)]
fn encode_logical(left: f64, right: f64, condition: bool) -> f64 {
    if left.is_nan() | right.is_nan() { f64::NAN } else { f64::from(condition) }
}

/// The remainder with the sign of `divisor`.
#[inline(always)]
fn compute_modulo(dividend: f64, divisor: f64) -> f64 {
    let remainder = dividend % divisor;
    if remainder != 0.0 && (remainder < 0.0) != (divisor < 0.0) { remainder + divisor } else { remainder }
}

/// The nearest number with `decimals` decimal digits, with distances measured in floating point and ties to even.
#[inline(always)]
fn round_to_decimals(value: f64, decimals: f64) -> f64 {
    let scale = 10f64.powi(decimals as i32);
    let scaled = value * scale;
    let (floor, ceiling) = (scaled.floor(), scaled.ceil());
    let (floor_distance, ceiling_distance) = (value - floor / scale, ceiling / scale - value);
    if scaled.abs() >= 1e15 {
        value
    } else if floor_distance < ceiling_distance || floor_distance == ceiling_distance && floor % 2.0 == 0.0 {
        floor / scale
    } else {
        ceiling / scale
    }
}

define_operations!(Arithmetic((a, b) => 2) {
    Add "+" => a + b,
    Subtract "-" => a - b,
    Multiply "*" => a * b,
    Divide "/" => a / b,
});

define_operations!(Binary((a, b) => 2) {
    Power "^" => a.powf(b),
    Modulo "%%" => compute_modulo(a, b),
    FloorDivide "%/%" => if b == 0.0 { a / b } else { ((a - compute_modulo(a, b)) / b).round() },
    Equal "==" => encode_logical(a, b, a == b),
    NotEqual "!=" => encode_logical(a, b, a != b),
    Less "<" => encode_logical(a, b, a < b),
    LessOrEqual "<=" => encode_logical(a, b, a <= b),
    Greater ">" => encode_logical(a, b, a > b),
    GreaterOrEqual ">=" => encode_logical(a, b, a >= b),
    And "&" => if (a == 0.0) | (b == 0.0) { 0.0 } else { encode_logical(a, b, true) },
    Or "|" => if (a.abs() > 0.0) | (b.abs() > 0.0) { 1.0 } else { encode_logical(a, b, false) },
    Minimum "pmin" => if (a < b) | a.is_nan() { a } else { b },
    Maximum "pmax" => if (a > b) | a.is_nan() { a } else { b },
    Round "round" => round_to_decimals(a, b),
    Atan2 "atan2" => a.atan2(b),
});

define_operations!(Unary((x, _) => 1) {
    Not "!" => encode_logical(x, x, x == 0.0),
    IsMissing "is.na" => f64::from(x.is_nan()),
    Abs "abs" => x.abs(),
    Sign "sign" => if x == 0.0 { 0.0 } else { x.signum() },
    Floor "floor" => x.floor(),
    Ceiling "ceiling" => x.ceil(),
    Truncate "trunc" => x.trunc(),
    Sqrt "sqrt" => x.sqrt(),
    Exp "exp" => x.exp(),
    Expm1 "expm1" => x.exp_m1(),
    Log2 "log2" => x.log2(),
    Log10 "log10" => x.log10(),
    Log1p "log1p" => x.ln_1p(),
    Sin "sin" => x.sin(),
    Cos "cos" => x.cos(),
    Tan "tan" => x.tan(),
    Asin "asin" => x.asin(),
    Acos "acos" => x.acos(),
    Atan "atan" => x.atan(),
    Sinh "sinh" => x.sinh(),
    Cosh "cosh" => x.cosh(),
    Tanh "tanh" => x.tanh(),
    Asinh "asinh" => x.asinh(),
    Acosh "acosh" => x.acosh(),
    Atanh "atanh" => x.atanh(),
});

/// Writes `table[code]` for each code, or NaN for a missing code.
pub fn look_up_codes(table: &[f64], codes: &[f64], output: &mut [f64]) {
    if table.len() <= MAX_SHORT_TABLE_LENGTH {
        let table: [f64; MAX_SHORT_TABLE_LENGTH] = std::array::from_fn(|index| *table.get(index).unwrap_or(&f64::NAN));
        return vectorized!(for (result, &code) in output.iter_mut().zip(codes) {
            *result = (0..MAX_SHORT_TABLE_LENGTH)
                .fold(f64::NAN, |selected, index| if code == index as f64 { table[index] } else { selected });
        });
    }
    for (result, &code) in output.iter_mut().zip(codes) {
        *result = *table.get(to_small_integer(code) as usize).unwrap_or(&f64::NAN);
    }
}

/// Writes the number of sorted `breaks` that are less than or equal to each value, or NaN for a missing value.
pub fn find_intervals(breaks: &[f64], values: &[f64], output: &mut [f64]) {
    if breaks.len() > MAX_LINEAR_SEARCH_BREAKS {
        for (result, &value) in output.iter_mut().zip(values) {
            *result = if value.is_nan() { value } else { breaks.partition_point(|&bound| bound <= value) as f64 };
        }
        return;
    }
    vectorized!({
        output.iter_mut().zip(values).for_each(|(result, &value)| *result = if value.is_nan() { value } else { 0.0 });
        for &bound in breaks {
            output.iter_mut().zip(values).for_each(|(result, &value)| *result += f64::from(bound <= value));
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns `None` for a missing result.
    fn apply_binary(name: &str, left: f64, right: f64) -> Option<f64> {
        let mut output = [0.0];
        Binary::from_name(name).unwrap().apply([&[left], &[right]], &mut output);
        Some(output[0]).filter(|value| !value.is_nan())
    }

    #[test]
    fn missing_values_follow_three_valued_logic() {
        let missing = f64::NAN;
        assert_eq!(apply_binary("&", missing, 0.0), Some(0.0));
        assert_eq!(apply_binary("&", missing, 1.0), None);
        assert_eq!(apply_binary("|", missing, 1.0), Some(1.0));
        assert_eq!(apply_binary("|", missing, 0.0), None);
        assert_eq!(apply_binary("<", missing, 1.0), None);
        assert_eq!(apply_binary("pmin", missing, 1.0), None);
        assert_eq!(apply_binary("pmax", 1.0, missing), None);
    }

    #[test]
    fn remainder_has_the_sign_of_the_divisor() {
        assert_eq!(apply_binary("%%", -7.0, 3.0), Some(2.0));
        assert_eq!(apply_binary("%/%", -7.0, 3.0), Some(-3.0));
    }

    #[test]
    fn short_and_long_tables_give_equal_results() {
        for table_length in [3, 40] {
            let table: Vec<f64> = (0..table_length).map(f64::from).collect();
            let mut output = [0.0; 3];
            look_up_codes(&table, &[2.0, 0.0, f64::NAN], &mut output);
            assert!(output[..2] == [2.0, 0.0] && output[2].is_nan());
            find_intervals(&table, &[1.0, -0.5, f64::NAN], &mut output);
            assert!(output[..2] == [2.0, 0.0] && output[2].is_nan());
        }
    }
}
