//! The connected components of the bipartite graph of two effects, by union-find with path halving.
//!
//! The vertices are the levels of both effects, and each cell is an edge. Adding a constant to one effect and
//! subtracting it from the other within a component changes no fitted value, so each component is one null direction.

use super::level_weights::count_active_levels;
use super::reduced_system::ReducedSystem;
use crate::memory;

const NO_NEIGHBOR: u32 = u32::MAX;

/// The connected components, as disjoint sets of the levels of the second effect.
struct DisjointSets {
    parents: Vec<u32>,
    /// For each level of the first effect, an adjacent level of the second, or `NO_NEIGHBOR`.
    neighbors: Vec<u32>,
    component_count: usize,
}

impl DisjointSets {
    fn new(system: &ReducedSystem, first_effect: usize, second_effect: usize) -> Self {
        let mut sets = Self {
            parents: memory::collect(0..system.level_weights[second_effect].len() as u32),
            neighbors: memory::allocate_filled(NO_NEIGHBOR, system.level_weights[first_effect].len()),
            component_count: count_active_levels(&system.level_weights[second_effect]),
        };
        for group in 0..system.cells.group_count() {
            if sets.component_count == 1 {
                break;
            }
            for (levels, _) in system.cells.iter_cells(group) {
                let get_level = |effect: usize| {
                    if effect == system.eliminated_effect {
                        return group as u32;
                    }
                    let retained_index = effect - usize::from(effect > system.eliminated_effect);
                    levels[retained_index] - system.offsets[effect] as u32
                };
                sets.add_edge(get_level(first_effect), get_level(second_effect));
            }
        }
        sets
    }

    #[inline]
    fn add_edge(&mut self, first_level: u32, second_level: u32) {
        let neighbor = std::mem::replace(&mut self.neighbors[first_level as usize], second_level);
        if neighbor != NO_NEIGHBOR {
            let neighbor_root = self.find_root(neighbor);
            let root = self.find_root(second_level);
            self.parents[neighbor_root.max(root) as usize] = neighbor_root.min(root);
            self.component_count -= usize::from(neighbor_root != root);
        }
    }

    fn find_root(&mut self, mut level: u32) -> u32 {
        while self.parents[level as usize] != level {
            self.parents[level as usize] = self.parents[self.parents[level as usize] as usize];
            level = self.parents[level as usize];
        }
        level
    }
}

pub fn count_components(system: &ReducedSystem, first_effect: usize, second_effect: usize) -> usize {
    DisjointSets::new(system, first_effect, second_effect).component_count
}

/// The component label of each level of `first_effect` and of `second_effect`. A label is a level of `second_effect`.
pub fn label_components(system: &ReducedSystem, first_effect: usize, second_effect: usize) -> (Vec<u32>, Vec<u32>) {
    let mut sets = DisjointSets::new(system, first_effect, second_effect);
    let level_count = sets.parents.len() as u32;
    let second_labels: Vec<u32> = memory::collect((0..level_count).map(|level| sets.find_root(level)));
    // The search stops as soon as one component remains, so a level with no neighbor has the label of any active level.
    let active_level = system.level_weights[second_effect].iter().position(|&weight| weight > 0.0).unwrap_or(0);
    let get_label = |&neighbor: &u32| *second_labels.get(neighbor as usize).unwrap_or(&second_labels[active_level]);
    let first_labels = memory::collect(sets.neighbors.iter().map(get_label));
    (first_labels, second_labels)
}
