col2im = im2col = images2neibs = images2neibs_grad = neibs2images = NotImplemented
