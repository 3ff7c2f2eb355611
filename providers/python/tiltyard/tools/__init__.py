"""The programs behind the built-in tools. None imports another, or anything else of this package."""
