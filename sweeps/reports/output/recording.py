"""Draws a figure once, and plays the strokes back in each file format.

Matplotlib would otherwise work out every tick and measure every text again for each format.
"""

from collections.abc import Callable
from typing import Any

from matplotlib.artist import Artist
from matplotlib.backend_bases import FigureCanvasBase, RendererBase
from matplotlib.figure import Figure
from matplotlib.transforms import Affine2D

DPI = 150  # Of the PNG, and of images within the other formats
_Stroke = Callable[[Any, Any, Affine2D], None]  # Takes a renderer, its pen, and the scale from points


class _Recorder(RendererBase):
    """It measures in points. Collections reach it as single paths."""

    strokes: list[tuple[Any, _Stroke]]

    def _keep(self, gc: Any, stroke: _Stroke) -> None:
        pen = self.new_gc()
        pen.copy_properties(gc)
        self.strokes.append((pen, stroke))

    def flipy(self) -> bool:
        return False

    def get_image_magnification(self) -> float:
        return DPI / 72

    def draw_path(self, gc: Any, path: Any, transform: Any, rgbFace: Any = None) -> None:
        place = transform.frozen()
        self._keep(gc, lambda to, pen, scale: to.draw_path(pen, path, place + scale, rgbFace))

    def draw_markers(
        self, gc: Any, marker: Any, size: Any, path: Any, trans: Any, rgbFace: Any = None
    ) -> None:
        size, place = size.frozen(), trans.frozen()
        self._keep(
            gc,
            lambda to, pen, scale: to.draw_markers(pen, marker, size + scale, path, place + scale, rgbFace),
        )

    def draw_image(self, gc: Any, x: float, y: float, im: Any, transform: Any = None) -> None:
        self._keep(gc, lambda to, pen, scale: to.draw_image(pen, *scale.transform((x, y)), im))

    def draw_text(
        self, gc: Any, x: float, y: float, s: str, prop: Any, angle: float, *_: Any, **__: Any
    ) -> None:
        def stroke(to: Any, pen: Any, scale: Affine2D) -> None:
            across, up = scale.transform((x, y))
            to.draw_text(
                pen, across, to.get_canvas_width_height()[1] - up if to.flipy() else up, s, prop, angle
            )

        self._keep(gc, stroke)


class _Surface(FigureCanvasBase):
    recorder = _Recorder()  # Matplotlib keeps the sizes of texts by renderer, so all figures share one.

    def get_renderer(self) -> _Recorder:
        return self.recorder


class _Playback(Artist):
    strokes: list[tuple[Any, _Stroke]]

    def draw(self, renderer: Any) -> None:
        scale = Affine2D().scale(renderer.points_to_pixels(1))
        for recorded, stroke in self.strokes:
            pen, clip = renderer.new_gc(), recorded.get_clip_rectangle()
            pen.copy_properties(recorded)
            pen.set_clip_rectangle(clip.transformed(scale) if clip else None)
            stroke(renderer, pen, scale)


def recorded(figure: Figure) -> Figure:
    """A figure that looks the same, and is quick to save."""
    figure.set_dpi(72)
    playback, recorder = _Playback(), _Surface(figure).recorder
    playback.strokes = recorder.strokes = []
    figure.draw(recorder)
    copy = Figure((figure.get_figwidth(), figure.get_figheight()))
    copy.add_artist(playback)
    return copy
