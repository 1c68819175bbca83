"""A source that, like some queries, yields its rows in batches and in a different order on each pass."""

from functools import reduce

from betahat.sources.base import ExternalSource
from betahat.sources.dispatch import open_source

BATCH_ROWS = 7


class ShuffledSource(ExternalSource):
    def __init__(self, frame):
        self.frame = frame
        self.pass_count = 0

    def get_column_names(self):
        return list(self.frame)

    def reopen(self):
        return self

    def get_schema_batch(self, columns):
        return open_source(self.frame[list(columns)][:2]).batch

    def fold_batches(self, columns, work, merge):
        self.pass_count += 1
        rows = self.frame[list(columns)].sample(frac=1, random_state=self.pass_count)
        batches = (open_source(rows[start : start + BATCH_ROWS]).batch for start in range(0, len(rows), BATCH_ROWS))
        return reduce(merge, map(work, batches))
