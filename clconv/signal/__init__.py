"""The convolutions of `scipy.signal`, and scikit-image's Richardson-Lucy, on any device.

They take arrays with any number of axes. The result is on the device if an operand is.
"""

from clconv.signal.convolution import convolve, correlate, fftconvolve, oaconvolve
from clconv.signal.deconvolution import richardson_lucy

__all__ = ["convolve", "correlate", "fftconvolve", "oaconvolve", "richardson_lucy"]
