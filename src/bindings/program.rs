//! Programs, which hold no data and so can be cached across batches and fits.

use std::sync::Arc;

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::{InputArray, as_slice};
use super::errors::catch_out_of_memory;
use crate::expression::operation::{Arithmetic, Binary, Unary};
use crate::expression::program::{Node, Program};
use crate::memory;
use crate::scan::plan::{ColumnLayout, SparseTerm};

fn copy_table(table: &InputArray) -> PyResult<Vec<f64>> {
    catch_out_of_memory(|| Ok(memory::copy_slice(as_slice(table))))
}

/// One operation of a program. Its arguments are the indices of earlier nodes.
#[pyclass(name = "Node", frozen, module = "betahat._core")]
pub struct PyNode(Node);

#[pymethods]
impl PyNode {
    #[staticmethod]
    fn input(index: usize) -> Self {
        Self(Node::Input(index))
    }

    #[staticmethod]
    fn constant(value: f64) -> Self {
        Self(Node::Constant(value))
    }

    /// `operation` is the R name of an elementwise function or operator.
    #[staticmethod]
    fn apply(operation: &str, arguments: Vec<usize>) -> PyResult<Self> {
        let node = match (operation, &arguments[..]) {
            ("log", &[x]) => Some(Node::Log(x)),
            ("ifelse", &[test, yes, no]) => Some(Node::Select(test, yes, no)),
            (_, &[x]) => Unary::from_name(operation).map(|function| Node::Unary(function, x)),
            (_, &[a, b]) => Arithmetic::from_name(operation)
                .map(|operator| Node::Arithmetic(operator, a, b))
                .or_else(|| Binary::from_name(operation).map(|function| Node::Binary(function, a, b))),
            _ => None,
        };
        let count = arguments.len();
        node.map(Self).ok_or_else(|| {
            let problem = format!("unknown operation {operation:?} of {count} arguments");
            PyValueError::new_err(format!("{problem}; expected one that src/expression/operation.rs declares"))
        })
    }

    #[staticmethod]
    fn lookup(codes: usize, table: InputArray) -> PyResult<Self> {
        Ok(Self(Node::Lookup(codes, Arc::new(copy_table(&table)?))))
    }

    #[staticmethod]
    fn interval(value: usize, breaks: InputArray) -> PyResult<Self> {
        Ok(Self(Node::Interval(value, Arc::new(copy_table(&breaks)?))))
    }

    #[staticmethod]
    fn piecewise(piece: usize, offset: usize, coefficients: Vec<InputArray>) -> PyResult<Self> {
        let coefficients = Arc::new(coefficients.iter().map(copy_table).collect::<PyResult<_>>()?);
        Ok(Self(Node::Piecewise { piece, offset, coefficients }))
    }
}

#[pyclass(name = "SparseTerm", frozen, module = "betahat._core")]
pub struct PySparseTerm(SparseTerm);

#[pymethods]
impl PySparseTerm {
    #[new]
    fn new(slot_node: usize, value_node: usize) -> Self {
        Self(SparseTerm { slot_node, value_node })
    }
}

#[pyclass(name = "ColumnLayout", frozen, module = "betahat._core")]
pub struct PyColumnLayout(Arc<ColumnLayout>);

#[pymethods]
impl PyColumnLayout {
    /// By default the slots are the constant and `dense`, and the observed response is the first of `dense`.
    #[new]
    #[pyo3(signature = (
        dense, variables=vec![], filters=vec![], *, sparse=vec![], slot_count=None, weights=None, effects=vec![], observed=None
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        dense: Vec<usize>,
        variables: Vec<usize>,
        filters: Vec<usize>,
        sparse: Vec<Bound<PySparseTerm>>,
        slot_count: Option<usize>,
        weights: Option<usize>,
        effects: Vec<usize>,
        observed: Option<usize>,
    ) -> Self {
        Self(Arc::new(ColumnLayout {
            slot_count: slot_count.unwrap_or(dense.len() + 1),
            observed: observed.unwrap_or(dense[0]),
            sparse: sparse.iter().map(|term| term.get().0).collect(),
            dense,
            variables,
            filters,
            weights,
            effects,
            absorbed_leverage: None,
            extreme_row_index: None,
        }))
    }

    #[getter]
    fn weights(&self) -> Option<usize> {
        self.0.weights
    }

    fn with_response(&self, response: usize, weights: Option<usize>) -> Self {
        let mut layout = ColumnLayout { weights, ..ColumnLayout::clone(&self.0) };
        layout.dense[0] = response;
        Self(Arc::new(layout))
    }

    fn with_leverage(&self, absorbed_leverage: usize, extreme_row_index: Option<usize>) -> Self {
        let absorbed_leverage = Some(absorbed_leverage);
        Self(Arc::new(ColumnLayout { absorbed_leverage, extreme_row_index, ..ColumnLayout::clone(&self.0) }))
    }
}

#[pyclass(name = "Program", frozen, module = "betahat._core")]
pub struct PyProgram {
    pub program: Arc<Program>,
    pub layout: Arc<ColumnLayout>,
}

#[pymethods]
impl PyProgram {
    #[new]
    fn new(nodes: Vec<Bound<PyNode>>, layout: &PyColumnLayout) -> Self {
        let nodes = nodes.iter().map(|node| node.get().0.clone()).collect();
        Self { program: Arc::new(Program::new(nodes, layout.0.iter_nodes())), layout: layout.0.clone() }
    }

    #[getter]
    fn layout(&self) -> PyColumnLayout {
        PyColumnLayout(self.layout.clone())
    }
}
