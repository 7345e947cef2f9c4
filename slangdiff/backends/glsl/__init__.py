"""What only GLSL needs: its spellings, storage blocks and uniforms, and ways round the limits of its drivers."""
