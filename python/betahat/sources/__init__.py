"""Data sources: one module for each kind of input. `dispatch.open_source` selects among them."""
