"""The call log: a buffer in memory, the batches that are stored from it, and the usage totals."""
