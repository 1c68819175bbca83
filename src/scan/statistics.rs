//! The row counts and the checksum that every pass returns with its result.

#[derive(Clone, Default)]
pub struct ScanStatistics {
    /// The number of used rows: those that are complete and have a positive weight.
    pub used_count: usize,
    pub incomplete_count: usize,
    /// For each variable, the number of rows where a transform returned NaN for arguments that are not NaN. Empty if
    /// there are no such rows.
    pub undefined_counts: Vec<usize>,
    /// A checksum of the variables, which depends on the row of each value.
    pub checksum: u64,
}

impl ScanStatistics {
    pub fn merge(&mut self, other: Self) {
        self.used_count += other.used_count;
        self.incomplete_count += other.incomplete_count;
        self.undefined_counts.resize(self.undefined_counts.len().max(other.undefined_counts.len()), 0);
        self.undefined_counts.iter_mut().zip(other.undefined_counts).for_each(|(total, count)| *total += count);
        self.checksum = self.checksum.wrapping_add(other.checksum);
    }
}
