"""Where the profiles of GLSL keep a kernel's ints and uniforms."""

from __future__ import annotations

from typing import Any

from slangdiff.abi.kernels import Kernel
from slangdiff.backends.shaders.blocks import Blocks
from slangdiff.backends.shaders.launch import WORD
from slangdiff.emit.targets import Spelling


class GLSLBlocks(Blocks):
    group_in_dispatch = Spelling("int(gl_WorkGroupID.x)")

    @property
    def has_plain_uniforms(self) -> bool:
        """Functions for someone else's OpenGL shader do."""
        return not self.module.has_kernels and self.target.profile != "vulkan"

    def describe_number(self, name: str) -> dict[str, Any]:
        if self.target.profile == "vulkan":
            return {"push_constant_offset": self.numbers.index(name) * WORD}
        return {"uniform": name}

    def describe_kernel(self, kernel: Kernel) -> dict[str, Any]:
        facts = {"define": f"USE_{kernel.name}", **super().describe_kernel(kernel)}
        vulkan = {"set": 0, "push_constant_bytes": len(self.numbers) * WORD}
        return facts | (vulkan if self.target.profile == "vulkan" else {})
