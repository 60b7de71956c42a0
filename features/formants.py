"""Formants by linear prediction, and the levels of harmonics, from the 60 ms spectra of voiced frames."""

import numpy as np

from .frames import F32, NAN, Window, gaussian, largest, power_spectra, vertex
from .jit import Doubles, Indices, Int, Matrix, Vector, helper, kernel

CEILING = 5500.0  # hertz: the band that the predictor models, as if sampled at twice this
ORDER = 12  # five resonances, and two poles for the voice's own spectrum
WIDEST = 1000.0  # hertz: a pole with a wider band shapes the spectrum but is no formant
LOWEST = 50.0
WINDOW = Window.of(gaussian(960, 192), size=1024, bins=352)
BIN_HERTZ = float(WINDOW.hertz[1])

# Autocorrelation of the band alone is a cosine transform of its power (Makhoul 1975), here with the pre-emphasis
# folded in: 6 dB an octave above 100 Hz.
_ANGLES = np.pi * WINDOW.hertz / CEILING
_EMPHASIS = np.abs(1 - np.exp(-np.pi * 100 / CEILING - 1j * _ANGLES)) ** 2
_AUTOCORRELATION = (_EMPHASIS * np.cos(np.arange(ORDER + 1)[:, None] * _ANGLES)).astype(F32)

# Roots are found for _LANES frames at once, so that the inner loops are vector instructions. These are the offsets,
# in one scratch array, of the rows that hold the polynomials, their roots, and one root's next step.
_LANES = 32
_POLYNOMIAL, _REAL, _IMAGINARY, _STEP = (row * ORDER * _LANES for row in range(4))
_GUESSES = 0.9 * np.exp(2j * np.pi * (np.arange(ORDER) + 0.4) / ORDER)
_MOST_ITERATIONS, _CONVERGED = 60, 1e-7  # the latter bounds the square of a step


def formants_and_harmonics(signal: Vector, middles: Indices, f0: Vector) -> Matrix:
    """Rows: frequency, bandwidth and level over H1 of F1, F2 and F3 in turn; H1-H2; H1-A3. NaN where unvoiced."""
    voiced = np.flatnonzero(~np.isnan(f0))
    power = power_spectra(signal, middles[voiced], WINDOW)
    found = np.full((11, len(voiced)), NAN)
    _formants(_AUTOCORRELATION @ power.T, np.empty(_STEP + 2 * _LANES, F32), np.empty(2 * ORDER + 2), found)
    _harmonics(power, f0[voiced], found)
    out = np.full((11, len(f0)), NAN)
    out[:, voiced] = found
    return out


@helper
def levinson(r: Doubles, a: Doubles) -> float:
    """Fill `a` with the prediction polynomial, from `a[0] = 1`, of autocorrelation `r`. Returns the error left."""
    a[0], error = 1, r[0]
    for m in range(1, len(a)):
        residue = 0.0
        for j in range(m):
            residue += a[j] * r[m - j]
        k = -residue / error
        for j in range(1, m // 2 + 1):
            a[j], a[m - j] = a[j] + k * a[m - j], a[m - j] + k * a[j]
        a[m], error = k, error * (1 - k * k)
    return error


@helper
def _roots(z: Vector) -> None:
    """Weierstrass's iteration: each root moves by `p(z_i) / prod(z_i - z_j)` until none moves."""
    for i in range(ORDER):
        for lane in range(_LANES):
            z[_REAL + i * _LANES + lane], z[_IMAGINARY + i * _LANES + lane] = _GUESSES[i].real, _GUESSES[i].imag
    for _ in range(_MOST_ITERATIONS):
        moving = 0
        for i in range(ORDER):
            for lane in range(_LANES):
                z[_STEP + lane], z[_STEP + _LANES + lane] = (
                    z[_REAL + i * _LANES + lane],
                    z[_IMAGINARY + i * _LANES + lane],
                )
            for lane in range(_LANES):
                x, y = z[_STEP + lane], z[_STEP + _LANES + lane]
                px, py, qx, qy = F32(1), F32(0), F32(1), F32(0)
                for j in range(ORDER):
                    px, py = px * x - py * y + z[_POLYNOMIAL + j * _LANES + lane], px * y + py * x
                    dx, dy = x - z[_REAL + j * _LANES + lane] + F32(i == j), y - z[_IMAGINARY + j * _LANES + lane]
                    qx, qy = qx * dx - qy * dy, qx * dy + qy * dx
                scale = F32(1) / (qx * qx + qy * qy)
                z[_STEP + lane], z[_STEP + _LANES + lane] = (px * qx + py * qy) * scale, (py * qx - px * qy) * scale
            for lane in range(_LANES):
                dx, dy = z[_STEP + lane], z[_STEP + _LANES + lane]
                z[_REAL + i * _LANES + lane] -= dx
                z[_IMAGINARY + i * _LANES + lane] -= dy
                moving += dx * dx + dy * dy > F32(_CONVERGED)
        if not moving:
            break


@helper
def _lowest_three(z: Vector, lane: Int, out: Matrix, t: Int) -> None:
    """Write the three lowest resonances among one lane's roots. The cosine orders them without an arctangent."""
    narrowest, below = np.exp(-np.pi * WIDEST / CEILING), F32(np.cos(np.pi * LOWEST / CEILING))
    for formant in range(3):
        best, best_square = F32(-0.999), NAN
        for i in range(ORDER):
            x, y = z[_REAL + i * _LANES + lane], z[_IMAGINARY + i * _LANES + lane]
            square = x * x + y * y
            cosine = x / np.sqrt(square)
            better = (y > 0) & (square > narrowest) & (cosine < below) & (cosine > best)
            best, best_square = (cosine, square) if better else (best, best_square)
        if np.isnan(best_square):
            return
        out[3 * formant, t] = np.arccos(best) * F32(CEILING / np.pi)
        out[3 * formant + 1, t] = abs(np.log(best_square)) * F32(CEILING / np.pi)
        below = best - F32(1e-6)


@kernel
def _formants(autocorrelation: Matrix, z: Vector, scratch: Doubles, out: Matrix) -> None:
    count, r, a = autocorrelation.shape[1], scratch[: ORDER + 1], scratch[ORDER + 1 :]
    for first in range(0, count, _LANES):
        for lane in range(_LANES):
            for j in range(ORDER + 1):
                r[j] = autocorrelation[j, min(first + lane, count - 1)]
            r[0] *= 1 + 1e-5  # a floor 50 dB down keeps the predictor stable where the band is partly empty
            levinson(r, a)
            for j in range(ORDER):
                z[_POLYNOMIAL + j * _LANES + lane] = a[j + 1]
        _roots(z)
        for lane in range(min(_LANES, count - first)):
            _lowest_three(z, lane, out, first + lane)


@helper
def _level(power: Vector, hertz: F32, reach: F32) -> F32:
    """Decibels of the highest peak within `reach` of a frequency. A Gaussian's peak is a parabola in decibels."""
    low, high = (
        max(1, int((hertz - reach) / BIN_HERTZ + 0.5)),
        min(len(power) - 2, int((hertz + reach) / BIN_HERTZ + 0.5)),
    )
    if low > high:
        return NAN
    top, k = largest(power[low : high + 1]), low
    while k < high and power[k] < top:
        k += 1
    level = np.log(top)
    if top > power[k - 1] > 0 and top > power[k + 1] > 0:
        level = vertex(np.log(power[k - 1]), level, np.log(power[k + 1]))[1]
    return F32(10 / np.log(10)) * level if top > 0 else NAN


@kernel
def _harmonics(power: Matrix, f0: Vector, out: Matrix) -> None:
    for t in range(len(f0)):
        pitch, row = f0[t], power[t]
        h1 = _level(row, pitch, F32(0.2) * pitch)
        out[9, t] = h1 - _level(row, pitch + pitch, F32(0.3) * pitch)
        for formant in range(3):
            if not np.isnan(out[3 * formant, t]):
                out[3 * formant + 2, t] = _level(row, max(out[3 * formant, t], pitch), F32(0.5) * pitch) - h1
        if not np.isnan(out[6, t]):
            out[10, t] = h1 - _level(row, out[6, t], max(F32(0.1) * out[6, t], F32(0.5) * pitch))
