"""Explains one prediction, seeing the detector only over HTTP."""
