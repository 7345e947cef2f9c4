"""Typed tree to IR: monomorphise, scalarise, and remove early exits."""

from slangdiff.front.lower.lowering import Lowering

__all__ = ["Lowering"]
