"""From the bytes of a file to its syntax tree: decoding, tokens, the preprocessor and the parser."""
