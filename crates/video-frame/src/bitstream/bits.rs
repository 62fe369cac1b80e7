//! Reading and writing the bit fields of H.264, HEVC and AV1.

/// The unit's bytes without the emulation prevention bytes, which an encoder inserts to prevent
/// false start codes.
pub(super) fn unescaped(unit: &[u8]) -> Vec<u8> {
    let mut zeros = 0;
    let is_data = |&byte: &u8| {
        let is_escape = zeros >= 2 && byte == 3;
        zeros = if byte == 0 { zeros + 1 } else { 0 };
        !is_escape
    };
    unit.iter().copied().filter(is_data).collect()
}

/// The inverse of [`unescaped`].
pub(super) fn escaped(bytes: &[u8]) -> Vec<u8> {
    let (mut unit, mut zeros) = (Vec::with_capacity(bytes.len() + 4), 0);
    for &byte in bytes {
        if zeros >= 2 && byte <= 3 {
            unit.push(3);
            zeros = 0;
        }
        zeros = if byte == 0 { zeros + 1 } else { 0 };
        unit.push(byte);
    }
    unit
}

/// The offset in the escaped `unit` that follows its first `len` unescaped bytes.
pub(super) fn escaped_len(unit: &[u8], len: usize) -> Option<usize> {
    let (mut zeros, mut left) = (0, len);
    unit.iter().position(|&byte| {
        let is_past = left == 0;
        let is_escape = zeros >= 2 && byte == 3;
        left -= usize::from(!is_past && !is_escape);
        zeros = if byte == 0 { zeros + 1 } else { 0 };
        is_past
    })
}

/// Returns `None` if `is_unusual`, so that `?` abandons a header with a feature that the parser
/// does not handle.
pub(super) fn refuse_if(is_unusual: bool) -> Option<()> {
    (!is_unusual).then_some(())
}

/// A bit reader over one unit. Each method returns `None` if the bits run out.
pub(super) struct Bits {
    bytes: Vec<u8>,
    position: usize,
}

impl Bits {
    pub(super) fn new(payload: &[u8]) -> Self {
        Self { bytes: unescaped(payload), position: 0 }
    }

    /// For AV1, which has no emulation prevention bytes.
    pub(super) fn without_escapes(payload: &[u8]) -> Self {
        Self { bytes: payload.into(), position: 0 }
    }

    pub(super) fn flag(&mut self) -> Option<bool> {
        let bit = self.bytes.get(self.position / 8)? & (0x80 >> (self.position % 8));
        self.position += 1;
        Some(bit != 0)
    }

    pub(super) fn take(&mut self, count: u32) -> Option<u32> {
        (0..count).try_fold(0, |number, _| Some(number << 1 | u32::from(self.flag()?)))
    }

    pub(super) fn skip(&mut self, count: usize) -> Option<()> {
        self.position = self.position.checked_add(count)?;
        (self.position <= 8 * self.bytes.len()).then_some(())
    }

    /// Reads an unsigned Exp-Golomb code. A signed code has the same length, so this can skip one
    /// too.
    pub(super) fn code(&mut self) -> Option<u32> {
        let mut zeros = 0;
        while !self.flag()? {
            zeros += 1;
        }
        Some(1_u32.checked_shl(zeros)? - 1 + self.take(zeros)?)
    }

    pub(super) fn signed_code(&mut self) -> Option<i32> {
        let code = self.code()?;
        let size = i32::try_from(code.div_ceil(2)).ok()?;
        Some(if code % 2 == 1 { size } else { -size })
    }

    /// How many bits have been read.
    pub(super) fn position(&self) -> usize {
        self.position
    }

    pub(super) fn skip_codes(&mut self, count: u32) -> Option<()> {
        (0..count).try_for_each(|_| self.code().map(drop))
    }
}

/// A bit writer for one unit. The last byte is padded with zeros.
#[derive(Default)]
pub(super) struct BitWriter {
    bytes: Vec<u8>,
    len: usize,
}

impl BitWriter {
    pub(super) fn flag(&mut self, bit: bool) {
        self.bytes.resize(self.len / 8 + 1, 0);
        self.bytes[self.len / 8] |= u8::from(bit) << (7 - self.len % 8);
        self.len += 1;
    }

    pub(super) fn put(&mut self, number: u32, count: u32) {
        (0..count).rev().for_each(|bit| self.flag(number >> bit & 1 == 1));
    }

    /// Writes an unsigned Exp-Golomb code.
    pub(super) fn code(&mut self, number: u32) {
        let zeros = (number + 1).ilog2();
        self.put(0, zeros);
        self.put(number + 1, zeros + 1);
    }

    /// Copies a range of bits that `source` has already read.
    pub(super) fn copy(&mut self, source: &Bits, positions: std::ops::Range<usize>) {
        positions.for_each(|at| self.flag(source.bytes[at / 8] & (0x80 >> (at % 8)) != 0));
    }

    /// The bytes so far, without emulation prevention.
    pub(super) fn bytes(&self) -> &[u8] {
        &self.bytes
    }
}

/// The type and the payload of each message in an SEI unit. `rest` is the unescaped data after the
/// NAL header.
pub(super) fn sei_messages(mut rest: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, after_kind) = split_number(rest)?;
        let (size, after_size) = split_number(after_kind)?;
        let payload;
        (payload, rest) = after_size.split_at(size.min(after_size.len()));
        Some((kind, payload))
    })
}

/// Splits off an SEI type or size. It is coded as a sum of bytes, which ends with the first byte
/// below 255.
fn split_number(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let last = bytes.iter().position(|&byte| byte != 0xff)?;
    Some((255 * last + usize::from(bytes[last]), &bytes[last + 1..]))
}
