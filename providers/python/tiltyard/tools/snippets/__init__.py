"""The program behind `python_code`. It starts in `runner`.

A call's cost is mostly the pages that it touches, so the path of a call keeps to the plainest functions.
"""
