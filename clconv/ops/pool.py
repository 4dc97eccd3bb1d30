avg_pool = avg_pool_grad = max_pool = max_pool_grad = max_pool_rop = NotImplemented
