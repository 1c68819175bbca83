"""Compiles the expressions of a formula into a program for the core, for one batch of rows."""
