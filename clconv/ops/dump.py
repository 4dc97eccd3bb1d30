dump = NotImplemented
