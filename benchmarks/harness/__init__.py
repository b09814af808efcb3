"""Drives any gateway as a black box: a scripted upstream behind it, and clients before it."""
