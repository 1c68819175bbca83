"""Passes over a source: how they are run and verified, and the results that merge across batches."""
