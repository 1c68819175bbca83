"""The saved format of a `FitResult`. docs/saved-format.md describes it."""
