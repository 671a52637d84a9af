"""Reading recordings, whole and in blocks, from any format that FFmpeg decodes."""

from .reader import AudioReader

__all__ = ["AudioReader"]
