eye = NotImplemented
