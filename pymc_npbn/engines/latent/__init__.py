"""Integrate over the nodes that a row leaves open, for many rows at once.

A quantile is latent if its cell is blank, or is an ordinal level and so only bounds it.
"""
