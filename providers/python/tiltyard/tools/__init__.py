"""The programs behind the built-in tools."""
