"""Limits on the source. They are far above real use, and turn a hang or a stack overflow into an error."""

SOURCE_BYTES = 16 << 20
NESTING = 200  # of brackets, blocks, prefix and postfix operators, macros and declarations that depend on one another
INCLUDE_DEPTH = 100
TOKENS = 300_000  # that macros and includes may add to one file
INSTANTIATION_DEPTH = 100
INSTANTIATIONS = 20_000
TYPE_SIZE = 500  # names in one type, written out in full
FIELDS = 50_000  # in one struct, counting those of the structs inside it
SCALARS = 1 << 16  # in one type, outside its arrays
COMPARED = 4096  # scalars on each side of an `==` of arrays or structs
PACK_LENGTH = 64
BUFFERS = 64  # in one array from the host
ERRORS = 100
