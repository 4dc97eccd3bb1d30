progress_bar = NotImplemented
