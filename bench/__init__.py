"""Benchmarks of betahat against its peers. See README.md in this directory."""
