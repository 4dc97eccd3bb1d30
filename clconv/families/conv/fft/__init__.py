"""Convolution by the fast Fourier transform; docs/fft.md draws it."""
