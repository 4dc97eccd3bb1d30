"""Image filters: sums, extremes and ranks over windows, and the recipes that combine them."""
