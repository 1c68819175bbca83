"""The covariance of the coefficients: one file for each estimator, which registry.py lists."""
