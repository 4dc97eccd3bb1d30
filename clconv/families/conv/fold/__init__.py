"""The adjoint of padding that repeats cells."""
