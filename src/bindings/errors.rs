//! An exception class for each kind of bad input. Python adds the names of columns and the locations of rows.

use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;
use pyo3::{PyTypeInfo, create_exception};

use crate::error::Error;
use crate::memory::catch_allocation_failure;

create_exception!(betahat._core, CoreError, PyException, "A problem with the user's data.");
create_exception!(betahat._core, InvalidInputError, CoreError, "A problem that the message describes in full.");
create_exception!(betahat._core, InfiniteValueError, CoreError, "`variable` is infinite in `row`.");
create_exception!(betahat._core, NegativeWeightError, CoreError, "The weight in `row` is negative.");
create_exception!(betahat._core, DuplicatePeriodError, CoreError, "`row` has the same unit and time as another.");
create_exception!(betahat._core, OutOfRangeError, CoreError, "The sum of squares of `slot` overflows or underflows.");
create_exception!(betahat._core, PrecisionError, PyException, "The result needs a fit in extended precision.");

fn make_exception<E: PyTypeInfo>(error: &Error, attributes: &[(&str, usize)]) -> PyErr {
    let exception = PyErr::new::<E, _>(error.to_string());
    let result =
        Python::attach(|py| attributes.iter().try_for_each(|&(name, value)| exception.value(py).setattr(name, value)));
    result.err().unwrap_or(exception)
}

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::InfiniteValue { variable, row } => {
                make_exception::<InfiniteValueError>(&error, &[("variable", variable), ("row", row)])
            }
            Error::NegativeWeight { row } => make_exception::<NegativeWeightError>(&error, &[("row", row)]),
            Error::DuplicatePeriod { row } => make_exception::<DuplicatePeriodError>(&error, &[("row", row)]),
            Error::OutOfRange { slot } => make_exception::<OutOfRangeError>(&error, &[("slot", slot)]),
            Error::Imprecise => PrecisionError::new_err(error.to_string()),
            Error::OutOfMemory => PyMemoryError::new_err(error.to_string()),
            Error::InvalidInput(message) => InvalidInputError::new_err(message),
            Error::Interrupted(cause) => match cause.map(|cause| cause.downcast::<PyErr>()) {
                Some(Ok(raised)) => *raised,
                _ => PyKeyboardInterrupt::new_err(()),
            },
        }
    }
}

/// Runs the body of a binding, so that a failed allocation in it raises `MemoryError`.
pub fn catch_out_of_memory<T>(body: impl FnOnce() -> PyResult<T>) -> PyResult<T> {
    catch_allocation_failure(body)?
}

/// Raises `ValueError` unless the argument `name` has the `expected` size.
pub fn require_size(name: &str, actual: usize, expected: usize) -> PyResult<()> {
    if actual == expected {
        return Ok(());
    }
    Err(PyValueError::new_err(format!("{name} has size {actual}; expected {expected}")))
}
