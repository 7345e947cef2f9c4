"""`import slangdiff.torch` registers the operator, which `torch.export.load` needs. A call does so by itself."""

from slangdiff.frameworks.pytorch import operator

__all__: list[str] = []

del operator
