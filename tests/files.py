"""Files as recorders and editors really leave them."""

import struct
from pathlib import Path

import av
import numpy as np
import soundfile


def encode(path, data, rate, codec, *, video=False, n_tracks=1, bit_rate=128_000, **options):
    """Write through FFmpeg, with the muxer's `options`."""
    with av.open(str(path), "w", container_options=options) as file:
        if video:
            picture = file.add_stream("mpeg4", 5, width=32, height=32)
        layout = {1: "mono", 2: "stereo"}[data.shape[1]]
        tracks = [file.add_stream(codec, rate, layout=layout) for _ in range(n_tracks)]
        for track in tracks:
            track.codec_context.bit_rate = bit_rate
            if codec == "aac":  # the default coder, and its loss, depend on FFmpeg's version
                track.codec_context.options = {"aac_coder": "twoloop"}
        for _ in range(5 * len(data) // rate if video else 0):
            file.mux(picture.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), "u1"))))
        if video:
            file.mux(picture.encode())
        for track in tracks:
            frame = av.AudioFrame.from_ndarray(np.ascontiguousarray(data.T, "f"), "fltp", layout)
            frame.sample_rate, frame.pts = rate, 0
            file.mux([*track.encode(frame), *track.encode()])
    return Path(path)


def write(path, data, rate=8000, **options):
    soundfile.write(path, data, rate, **options)
    return Path(path)


def edited(path, change):
    path.write_bytes(change(path.read_bytes()))
    return path


def cut(path, share=0.5):
    return edited(path, lambda content: content[: int(share * len(content))])


def declaring(path, n_bytes):
    """Change the size that a WAV file gives for its samples."""

    def change(content):
        at = content.index(b"data") + 4
        return content[:at] + struct.pack("<I", n_bytes) + content[at + 4 :]

    return edited(path, change)
