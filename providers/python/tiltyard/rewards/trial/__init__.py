"""Both ends of a trial: the `program` in one sandbox, and its `tests` in another. Only lines of JSON pass between them.

The tests' end believes nothing that it is sent. It builds plain values, and for all else a `Remote`, which is never
asked how it compares. The program's end needs no such care, since the program can rewrite it.

Both start anew for each trial, so neither spends the time to import `typing`.
"""
