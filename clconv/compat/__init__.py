"""The calls of Theano, Torch7, cuda-convnet and pygpu, on the public operations."""
