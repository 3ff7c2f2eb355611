"""The program behind `ipython_code`. It starts in `supervisor`."""
