"""`compare`, and its result as a figure and as LaTeX. The statistics are in `results/`."""
