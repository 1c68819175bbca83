//! The exports of the module, and its settings.

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::bindings::aggregates::{
        PyBracketCounts, PyHacState, PyMeat, PyMoments, PyScanStatistics, PySquaredDifferences,
    };
    #[pymodule_export]
    use crate::bindings::arrow::{ArrowColumn, ArrowTable};
    #[pymodule_export]
    use crate::bindings::centering::PyCentering;
    #[pymodule_export]
    use crate::bindings::checksum::{PyBatchChecksum, PyChecksum, PyHashedColumn, hash_rows, hash_texts};
    #[pymodule_export]
    use crate::bindings::column::{PyColumn, PyEncodedColumn, PyPartition, encode_objects, encode_pairs};
    #[pymodule_export]
    use crate::bindings::covariance::{PyCoefficientTable, PyCovariance, PyRestrictions, PySampleCounts, PyWaldTest};
    #[pymodule_export]
    use crate::bindings::enums::{PyPrecision, PyRowStatistic, PyVcovType};
    #[pymodule_export]
    use crate::bindings::errors::{
        CoreError, DuplicatePeriodError, InfiniteValueError, InvalidInputError, NegativeWeightError, OutOfRangeError,
        PrecisionError,
    };
    #[pymodule_export]
    use crate::bindings::fixed_effects::{PyEffectSums, PyEffectTable, PyFixedEffectSolver, PyProjection};
    #[pymodule_export]
    use crate::bindings::group_sums::{PyGroupSums, map_levels_to_clusters};
    #[pymodule_export]
    use crate::bindings::grouped::{PyGroupedCovariance, PyGroupedEstimates};
    #[pymodule_export]
    use crate::bindings::matrices::{PyExtendedVector, PySymmetricMatrix};
    #[pymodule_export]
    use crate::bindings::model::{PyExtremeRows, PyFittedModel};
    #[pymodule_export]
    use crate::bindings::plan::PyPlan;
    #[pymodule_export]
    use crate::bindings::plotting::{PyBinnedPoints, bin_points, compute_lowess, find_largest};
    #[pymodule_export]
    use crate::bindings::program::{PyColumnLayout, PyNode, PyProgram, PySparseTerm};
    #[pymodule_export]
    use crate::bindings::solving::{
        PyAlias, PyFitPolicy, PyLeastSquaresFit, PyPassRequest, PySolution, PySolverOptions, solve_in_order,
    };
    use crate::error::Error;
    use crate::numeric::simd::get_instruction_set;
    use crate::parallel;
    use crate::regression::solve::{DEFAULT_TOLERANCE, FLOAT32_TOLERANCE};
    use crate::scan::plan::{CONSTANT_SLOT, RESPONSE_SLOT};

    #[pyfunction]
    fn set_thread_count(thread_count: usize) {
        parallel::set_thread_count(thread_count);
    }

    #[pyfunction]
    fn get_thread_count() -> usize {
        parallel::get_thread_count()
    }

    /// Limits the work that the calling thread starts, and returns the previous limit.
    #[pyfunction]
    fn limit_threads(thread_count: usize) -> usize {
        parallel::limit_threads(thread_count)
    }

    #[pymodule_init]
    fn initialize(module: &Bound<'_, PyModule>) -> PyResult<()> {
        parallel::set_thread_count(std::thread::available_parallelism().map_or(1, usize::from));
        parallel::INTERRUPT_HOOK.get_or_init(|| {
            || match Python::try_attach(|py| py.check_signals()) {
                Some(Err(raised)) => Err(Error::Interrupted(Some(Box::new(raised)))),
                _ => Ok(()),
            }
        });
        module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
        module.add("SIMD", get_instruction_set().name)?;
        module.add("CONSTANT_SLOT", CONSTANT_SLOT)?;
        module.add("RESPONSE_SLOT", RESPONSE_SLOT)?;
        module.add("DEFAULT_TOLERANCE", DEFAULT_TOLERANCE)?;
        module.add("FLOAT32_TOLERANCE", FLOAT32_TOLERANCE)
    }
}
