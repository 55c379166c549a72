"""Runs inside Harbor's Python, so it imports only the standard library and Harbor."""
