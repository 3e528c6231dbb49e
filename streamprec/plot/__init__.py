"""Plots of the scores on matplotlib axes. Requires the extra `plot`."""

try:
    from streamprec.plot.axes import create_axes_row as create_axes_row
    from streamprec.plot.classes import class_bars, confusion_map
    from streamprec.plot.curves import calibration, pr_curve, roc_curve
    from streamprec.plot.history import over_time
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        'Plots need matplotlib. Install streamprec with its extra: pip install ".[plot]"'
    ) from error

__all__ = ["calibration", "class_bars", "confusion_map", "over_time", "pr_curve", "roc_curve"]
