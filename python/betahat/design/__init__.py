"""From a formula and its data to the columns of a model, and to the program that computes them."""
