"""Fitting a probe, such as `mgtx-small`, to labelled texts: `python -m detector_svc.fitting --help`."""
