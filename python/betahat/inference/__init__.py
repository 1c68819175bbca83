"""Covariances, tests, diagnostics and predictions, from an estimate and its sample."""
