"""GLSL, and the OpenGL devices that run it."""
