"""Repair inside a Python program."""
