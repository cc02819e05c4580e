"""Formulas as graphs of typed nodes, the public values that hold them, and their lowering."""
