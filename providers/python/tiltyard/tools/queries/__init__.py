"""The program behind the `sql` tool and evaluator. It starts in `worker`."""
