"""Delimited text as people save it: its layout, and the types that its values spell."""
