"""Exploratory data analysis: `skim`, `cor` and `dummies`."""
