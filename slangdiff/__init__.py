"""A source-to-source automatic differentiation compiler for Slang shaders."""
