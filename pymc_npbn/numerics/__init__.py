"""Numerical tools that copulas and margins share. All work on arrays and on traced symbols."""
