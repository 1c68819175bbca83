"""Renders a `FitResult` as a summary or a regression table, in text, HTML, LaTeX or Markdown."""
