# A named array of little-endian 16-bit floats, in C order.
string name
uint32[] shape
uint8[] data
