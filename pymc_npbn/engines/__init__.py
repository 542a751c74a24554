"""Engines: ways of choosing innovations. They see a plan, never a network."""
