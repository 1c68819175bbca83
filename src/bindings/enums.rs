//! The core's choices, as Python enums.

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::numeric::Precision;
use crate::regression::covariance::VcovType;

/// Declares an enum class whose members pickle by name.
macro_rules! python_enum {
    ($(#[$meta:meta])* $rust:ident as $name:literal { $($(#[$doc:meta])* $variant:ident,)* } $($methods:tt)*) => {
        $(#[$meta])*
        #[pyclass(name = $name, frozen, eq, hash, from_py_object, rename_all = "SCREAMING_SNAKE_CASE", module = "betahat._core")]
        #[derive(Clone, Copy, PartialEq, Hash)]
        pub enum $rust { $($(#[$doc])* $variant),* }

        #[pymethods]
        impl $rust {
            fn __reduce__<'py>(slf: &Bound<'py, Self>) -> PyResult<Bound<'py, PyTuple>> {
                let member = to_screaming_snake_case(match slf.get() { $(Self::$variant => stringify!($variant)),* });
                let getattr = slf.py().import("builtins")?.getattr("getattr")?;
                (getattr, (slf.as_any().get_type(), member)).into_pyobject(slf.py())
            }

            $($methods)*
        }
    };
}

fn to_screaming_snake_case(variant: &str) -> String {
    let mut name = String::new();
    for character in variant.chars() {
        if character.is_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(character.to_ascii_uppercase());
    }
    name
}

python_enum!(PyPrecision as "Precision" { Double, Extended, });

impl From<PyPrecision> for Precision {
    fn from(precision: PyPrecision) -> Self {
        match precision {
            PyPrecision::Double => Self::Double,
            PyPrecision::Extended => Self::Extended,
        }
    }
}

impl From<Precision> for PyPrecision {
    fn from(precision: Precision) -> Self {
        match precision {
            Precision::Double => Self::Double,
            Precision::Extended => Self::Extended,
        }
    }
}

/// Evaluates `$body` with the type `$T` standing for the `Precision`.
macro_rules! with_precision {
    ($precision:expr, $T:ident => $body:expr) => {
        match $precision {
            $crate::numeric::Precision::Double => {
                type $T = f64;
                $body
            }
            $crate::numeric::Precision::Extended => {
                type $T = $crate::numeric::DoubleDouble;
                $body
            }
        }
    };
}
pub(super) use with_precision;

python_enum!(
    /// A value for each row. All but `VALUE` and `WEIGHT` need a `FittedModel`.
    PyRowStatistic as "RowStatistic" {
        /// The plan's response.
        Value,
        Weight,
        Fitted,
        Residual,
        /// Times the square root of the weight; NaN where that is zero.
        WeightedResidual,
        /// The same, with zero where the weight is zero, as in R's summary.
        SummaryResidual,
        PredictionVariance,
        Leverage,
        StandardizedResidual,
        StudentizedResidual,
        CooksDistance,
        Dffits,
        ExtremeRowWeight,
        IsEstimable,
    }

    /// Whether its plan must have the leverage of any absorbed effects.
    #[getter]
    fn needs_leverage(&self) -> bool {
        use PyRowStatistic::*;
        !matches!(self, Value | Weight | Fitted | Residual | WeightedResidual | SummaryResidual | IsEstimable)
    }
);

python_enum!(
    PyVcovType as "VcovType" { Iid, Hc0, Hc1, Hc2, Hc3, NeweyWest, Cluster, }

    #[getter]
    fn needs_leverage(&self) -> bool {
        VcovType::from(*self).needs_leverage()
    }
);

impl From<PyVcovType> for VcovType {
    fn from(vcov_type: PyVcovType) -> Self {
        match vcov_type {
            PyVcovType::Iid => Self::Iid,
            PyVcovType::Hc0 => Self::Hc0,
            PyVcovType::Hc1 => Self::Hc1,
            PyVcovType::Hc2 => Self::Hc2,
            PyVcovType::Hc3 => Self::Hc3,
            PyVcovType::NeweyWest => Self::NeweyWest,
            PyVcovType::Cluster => Self::Cluster,
        }
    }
}
