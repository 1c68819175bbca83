//! The expression graph that defines a model's variables.
//!
//! A program is a topologically sorted list of nodes: each is a function of earlier ones. Every value is a double,
//! including factor codes and logical values; NaN is a missing value. A program refers to columns only by input index,
//! so one program serves every batch, and every fit of the same model.

use std::sync::Arc;

use super::operation::{Arithmetic, Binary, Unary};

/// Except in `Input`, each `usize` is the index of an earlier node.
#[derive(Clone)]
pub enum Node {
    /// The input column with this index.
    Input(usize),
    Constant(f64),
    /// Replaces a node on which no output depends, so that the other nodes keep their indices.
    Unused,
    Arithmetic(Arithmetic, usize, usize),
    Unary(Unary, usize),
    Log(usize),
    Binary(Binary, usize, usize),
    /// The second node where the first is true, else the third.
    Select(usize, usize, usize),
    /// The table's entry at a code.
    Lookup(usize, Arc<Vec<f64>>),
    /// The number of sorted breaks that are less than or equal to the value.
    Interval(usize, Arc<Vec<f64>>),
    /// A polynomial in `offset`. `coefficients` has a table for each power, highest first, indexed by `piece`.
    Piecewise {
        piece: usize,
        offset: usize,
        coefficients: Arc<Vec<Vec<f64>>>,
    },
}

impl Node {
    fn iter_arguments(&self) -> impl Iterator<Item = usize> {
        let (arguments, argument_count) = match *self {
            Node::Input(_) | Node::Constant(_) | Node::Unused => ([0; 3], 0),
            Node::Unary(_, argument)
            | Node::Log(argument)
            | Node::Lookup(argument, _)
            | Node::Interval(argument, _) => ([argument, 0, 0], 1),
            Node::Arithmetic(_, left, right) | Node::Binary(_, left, right) => ([left, right, 0], 2),
            Node::Piecewise { piece, offset, .. } => ([piece, offset, 0], 2),
            Node::Select(condition, if_true, if_false) => ([condition, if_true, if_false], 3),
        };
        arguments.into_iter().take(argument_count)
    }
}

pub struct Program {
    pub(super) nodes: Vec<Node>,
    /// The indices of the `Input` nodes, in ascending order.
    pub(super) input_nodes: Vec<usize>,
    /// The indices of the nodes that have arguments, in ascending order.
    pub(super) computed_nodes: Vec<usize>,
}

impl Program {
    /// Eliminates the nodes on which none of `outputs` depends.
    pub fn new(mut nodes: Vec<Node>, outputs: impl Iterator<Item = usize>) -> Self {
        let mut is_used = vec![false; nodes.len()];
        outputs.for_each(|output| is_used[output] = true);
        for (index, node) in nodes.iter_mut().enumerate().rev() {
            if is_used[index] {
                node.iter_arguments().for_each(|argument| is_used[argument] = true);
            } else {
                *node = Node::Unused;
            }
        }
        let input_nodes = (0..nodes.len()).filter(|&index| matches!(nodes[index], Node::Input(_))).collect();
        let computed_nodes = (0..nodes.len()).filter(|&index| nodes[index].iter_arguments().next().is_some()).collect();
        Self { nodes, input_nodes, computed_nodes }
    }

    /// Includes the unused nodes.
    pub fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// The inputs, lookups and constants from which a NaN can propagate to `node`. Empty if `node` is one of those.
    pub fn find_source_nodes(&self, node: usize) -> Vec<usize> {
        let mut source_nodes = Vec::new();
        let mut pending = vec![node];
        let mut visited = hashbrown::HashSet::new();
        while let Some(index) = pending.pop() {
            if !visited.insert(index) {
                continue;
            }
            if !matches!(self.nodes[index], Node::Input(_) | Node::Lookup(..) | Node::Constant(_)) {
                pending.extend(self.nodes[index].iter_arguments());
            } else if index != node {
                source_nodes.push(index);
            }
        }
        source_nodes
    }
}
