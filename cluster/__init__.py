"""The Dask engine."""

from .engine import DaskEngine

__all__ = ["DaskEngine"]
