"""The formula language: its parser, syntax tree and term expansion. This package uses neither data nor the core."""
