"""Collects a cell's matplotlib figures, as PNG files in base64."""

from __future__ import annotations

import base64
import importlib.machinery
import io
import sys
from typing import Any

PLOT_BYTES = 8 * 2**20


class Plots:
    """An import hook. As in a notebook, a figure is drawn and closed at `show`, or at the end of its cell."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.drawn: list[str] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == "matplotlib.pyplot" else None
        if spec:
            load = spec.loader.exec_module

            def load_and_patch(pyplot: Any) -> None:
                load(pyplot)
                pyplot.show = lambda *args, **options: self.draw()

            spec.loader.exec_module = load_and_patch
        return spec

    def draw(self) -> None:
        pyplot = sys.modules.get("matplotlib.pyplot")
        if not pyplot or not self.most:
            return
        try:
            for number in pyplot.get_fignums():
                figure, file = pyplot.figure(number), io.BytesIO()
                if not (figure.axes or figure.images):
                    continue
                if len(self.drawn) < self.most:
                    figure.savefig(file, format="png", dpi=min(figure.dpi, 2000 / max(figure.get_size_inches())))
                if 0 < file.tell() <= PLOT_BYTES - sum(map(len, self.drawn)):
                    self.drawn.append(base64.b64encode(file.getvalue()).decode())
                else:
                    print("A plot is not shown: the cell has too many, or too large ones.", file=sys.stderr)
        finally:
            pyplot.close("all")
