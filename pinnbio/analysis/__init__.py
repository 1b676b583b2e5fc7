"""Reading finished fits: gates, tests of the residuals, cross-validation, tables and findings. Nothing here refits."""
