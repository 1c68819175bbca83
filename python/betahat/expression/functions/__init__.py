"""The functions that a formula can call. No other code can run.

Each family is a module with a `FUNCTIONS` dict of `definition.FormulaFunction`s, and one line in `registry`.
"""
