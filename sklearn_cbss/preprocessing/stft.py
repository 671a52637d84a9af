"""The short-time Fourier transform as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
lazy from scipy.signal import get_window

from .._arrays import Array, cast, dtype_like, empty, is_complex, to_host
from .._base import Transformer, applying, fitting
from .._parameters import check_integer
from .._tags import SpectraOutMixin, StageTags, transformer_tags
from .._validation import MAX_N_FFT, SPECTRA, as_array, check_input, check_real_if, check_size
from .framing import Framing, flat_topped

#: Spectra are ``n_fft / hop_length`` times the size of the signal.
MAX_OVERLAP = 256
MAX_FRAME_VALUES = 2**23


class STFT(SpectraOutMixin, Transformer):
    """Short-time Fourier transform with an exact inverse.

    Real input gives one-sided spectra and complex input two-sided ones. Frames are centred on
    the multiples of the hop, as in ``scipy.signal.ShortTimeFFT(..., phase_shift=None)``.

    Parameters
    ----------
    n_fft : int, default=4096
        Samples per frame. Separation needs frames about as long as the room's echo: the
        default is a quarter of a second at 16 kHz.
    hop_length : int, optional
        Samples from one frame to the next; ``n_fft // 4`` by default.
    window : str, tuple or array of shape (n_fft,), default=("tukey", 0.5)
        The window's samples, or its name for :func:`scipy.signal.get_window`. The
        default's flat top covers more of the echo than a Hann window, which gains about 1 dB
        of separation, and its smooth ends still keep strong bins from leaking far.

    Attributes
    ----------
    framing_ : object
        The frame layout, with ``window``, ``dual_window``, ``hop``, ``n_bins`` and ``onesided``.
    n_features_in_ : int
        Number of channels.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_cbss import STFT
    >>> X = np.random.default_rng(0).standard_normal((1000, 2))
    >>> stft = STFT(n_fft=64).fit(X)
    >>> spectra = stft.transform(X)
    >>> spectra.shape
    (66, 33, 2)
    >>> np.allclose(stft.inverse_transform(spectra, n_samples=1000), X)
    True
    """

    def __init__(
        self, n_fft: int = 4096, *, hop_length: int | None = None, window: Any = ("tukey", 0.5)
    ) -> None:
        self.n_fft = n_fft
        self.hop_length = hop_length
        self.window = window

    @fitting
    def fit(self, X: Any, y: Any = None) -> Self:
        """Note the number of channels, and whether they are complex.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            Waveforms.
        y : None
            Ignored.

        Returns
        -------
        self : STFT
            The fitted transformer.
        """
        check_integer(self.n_fft, "n_fft", 2, MAX_N_FFT)
        hop = max(1, self.n_fft // 4) if self.hop_length is None else self.hop_length
        check_integer(hop, "hop_length", -(-self.n_fft // MAX_OVERLAP), self.n_fft)
        X = check_input(self, X, ndim=[2], reset=True)
        check_size(X)
        if self.n_fft * X.shape[1] > MAX_FRAME_VALUES:
            raise ValueError(
                f"n_fft={self.n_fft} times {X.shape[1]} channels is above the limit of "
                f"{MAX_FRAME_VALUES} values in a frame. Use a smaller n_fft or fewer channels."
            )
        self.framing_ = Framing(self._window_samples(), hop, onesided=not is_complex(X))
        return self

    def _window_samples(self) -> Array:
        if isinstance(self.window, tuple) and self.window == ("tukey", 0.5):
            return flat_topped(self.n_fft)
        if isinstance(self.window, str | tuple):
            return get_window(self.window, self.n_fft)
        if np.shape(self.window) != (self.n_fft,):
            raise ValueError(f"window must be a name or n_fft={self.n_fft} samples.")
        return to_host(as_array(self.window, ndim=[1], name="window")).astype(np.float64)

    @applying
    def transform(self, X: Any) -> Array:
        """Compute the spectra.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_channels)
            Waveforms of any length.

        Returns
        -------
        spectra : array of shape (n_frames, n_bins, n_channels)
            Complex, in the precision of X.
        """
        X = check_input(self, X, ndim=[2], reset=False)
        check_real_if(self.framing_.onesided, X)
        return self.framing_.analyse(X)

    @applying
    def inverse_transform(self, X: Any, n_samples: int | None = None) -> Array:
        """Turn spectra back into waveforms.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_bins, n_channels)
            Spectra of any number of channels.
        n_samples : int, optional
            The original length, which spectra do not record. Without it the result has up to
            ``hop_length - 1`` samples more, at the end.

        Returns
        -------
        waveforms : array of shape (n_samples, n_channels)
            Aligned with the original.
        """
        framing = self.framing_
        X = as_array(X, ndim=[3])
        longest = framing.n_samples(len(X))
        if X.shape[1] != framing.n_bins or longest < 1:
            raise ValueError(
                f"Expected {SPECTRA} with {framing.n_bins} bins and at least "
                f"{framing.n_frames(1)} frames, got {tuple(X.shape)}."
            )
        check_integer(n_samples, "n_samples", 1, longest, optional=True)
        spectra = cast(X, dtype_like(X, complex=True))
        dtype = dtype_like(X, complex=not framing.onesided)
        result = empty((X.shape[2], n_samples or longest), X, dtype).T
        return framing.synthesise(lambda frames: spectra[frames], result)

    def __sklearn_tags__(self) -> Tags:
        tags = transformer_tags(super().__sklearn_tags__(), preserves_dtype=False)
        return StageTags.extending(tags, makes_spectra=True)
