"""Noticing that an H.264 stream has lost a picture that later ones refer to.

FFmpeg drops the pictures that depend on a lost one in H.265, but in H.264 it smears them and says nothing. Each slice
carries a counter of reference pictures, frame_num, in which the loss shows (sections 7.3.2.1.1 and 7.3.3 of H.264).
"""

import re
from collections.abc import Iterator
from contextlib import suppress

SLICE, IDR_SLICE, SEQUENCE_PARAMETERS = 1, 5, 7  # types of NAL unit
PROFILES_WITH_CHROMA_FORMAT = {44, 83, 86, 100, 110, 118, 122, 128, 134, 135, 138, 139, 244}
HEADER_BYTES = 1024  # All that we read of a NAL unit lies within these.
_START_CODE = re.compile(b"\x00\x00\x01(?=..)", re.DOTALL)


def nal_units(packet: bytes) -> Iterator[bytes]:
    """The first bytes of each NAL unit of a packet in Annex B format, which H.265 shares."""
    return (packet[start.end() : start.end() + HEADER_BYTES] for start in _START_CODE.finditer(packet))


class _Bits:
    """Reads the fields of a NAL unit. Raises ValueError at its end."""

    def __init__(self, unit: bytes) -> None:
        payload = unit[1:].replace(b"\x00\x00\x03", b"\x00\x00")
        self._bits, self._position = f"{int.from_bytes(payload, 'big'):0{8 * len(payload)}b}", 0

    def fixed(self, count: int) -> int:
        self._position += count
        return int(self._bits[self._position - count : self._position], 2)

    def unsigned(self) -> int:
        """An Exp-Golomb code."""
        zeros = self._bits.index("1", self._position) - self._position
        return self.fixed(2 * zeros + 1) - 1

    def signed(self) -> int:
        code = self.unsigned()
        return (code + 1) // 2 * (1 if code % 2 else -1)


def _frame_num_bits(sequence_parameters: bytes) -> int:
    bits = _Bits(sequence_parameters)
    profile, _flags_and_level, _id = bits.fixed(8), bits.fixed(16), bits.unsigned()
    if profile in PROFILES_WITH_CHROMA_FORMAT:
        full_chroma = bits.unsigned() == 3
        if full_chroma and bits.fixed(1):
            return 0  # separate colour planes, which no camera uses: not checked
        _luma_depth, _chroma_depth, _lossless = bits.unsigned(), bits.unsigned(), bits.fixed(1)
        if bits.fixed(1):
            for matrix in range(12 if full_chroma else 8):
                if bits.fixed(1):
                    _skip_scaling_matrix(bits, 16 if matrix < 6 else 64)
    return min(bits.unsigned() + 4, 16)


def _skip_scaling_matrix(bits: _Bits, length: int) -> None:
    scale = 8
    for _ in range(length):
        if not (scale := (scale + bits.signed()) % 256):
            return


class LossDetector:
    def __init__(self) -> None:
        self._frame_num_bits = 0
        self._last_reference: int | None = None

    def follows_a_loss(self, packet: bytes) -> bool:
        """Give it every packet, in order."""
        with suppress(ValueError):  # A damaged header is for the decoder to refuse.
            for unit in nal_units(packet):
                kind = unit[0] & 0x1F
                if kind == SEQUENCE_PARAMETERS:
                    self._frame_num_bits = _frame_num_bits(unit)
                elif kind in (SLICE, IDR_SLICE) and self._frame_num_bits:
                    return self._skips_a_number(unit, restarts=kind == IDR_SLICE)
        return False

    def _skips_a_number(self, unit: bytes, restarts: bool) -> bool:
        bits = _Bits(unit[:32])
        _first_macroblock, _slice_type, _parameters = bits.unsigned(), bits.unsigned(), bits.unsigned()
        number, last, modulus = bits.fixed(self._frame_num_bits), self._last_reference, 2**self._frame_num_bits
        is_reference = bool(unit[0] & 0x60)
        self._last_reference = number if is_reference or number == last else (number - 1) % modulus
        return not restarts and last is not None and (number - last) % modulus > 1
