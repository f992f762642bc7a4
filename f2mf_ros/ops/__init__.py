"""Tensor operators. Flow is Bx2xHxW, (x, y), in cells of its own grid."""
