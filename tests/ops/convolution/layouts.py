"""Between TT-NN's NHWC and PyTorch's NCHW."""

import ttnn

ROWS = {"layout": ttnn.ROW_MAJOR_LAYOUT}


def in_torch(tensor):
    return ttnn.to_torch(tensor).double()


def nchw(tensor):
    return in_torch(tensor).permute(0, 3, 1, 2)


def flat(images):
    return images.permute(0, 2, 3, 1).reshape(1, 1, -1, images.shape[1])
