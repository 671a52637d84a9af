"""What an array can tell from where its signals arrive, without separating them."""

from .beamforming import beamform

__all__ = ["beamform"]
