"""Runs a user's module, which is written for one member, for a stack of members at once.

The module itself defines the result. Packing only saves time, and raises `CannotPack` wherever it could not
be sure of giving the same one.
"""
