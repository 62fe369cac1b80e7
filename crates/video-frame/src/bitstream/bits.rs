//! Reading the fields of an H.264 or HEVC unit.

/// The unit's bytes without those that the encoder inserted to prevent false start codes.
pub(super) fn unescaped(unit: &[u8]) -> Vec<u8> {
    let mut zeros = 0;
    let is_data = |&byte: &u8| {
        let is_escape = zeros >= 2 && byte == 3;
        zeros = if byte == 0 { zeros + 1 } else { 0 };
        !is_escape
    };
    unit.iter().copied().filter(is_data).collect()
}

/// Reads bits, highest first. Each method gives `None` at the end of the data.
pub(super) struct Bits<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> Bits<'a> {
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    pub(super) fn skip(&mut self, count: usize) {
        self.position += count;
    }

    /// `count` is at most 32.
    pub(super) fn fixed(&mut self, count: usize) -> Option<u32> {
        (0..count).try_fold(0, |value, _| {
            let bit = self.bytes.get(self.position / 8)? >> (7 - self.position % 8) & 1;
            self.position += 1;
            Some(value << 1 | u32::from(bit))
        })
    }

    /// An unsigned Exp-Golomb code.
    pub(super) fn golomb(&mut self) -> Option<u32> {
        let zeros = (0..32).find(|_| self.fixed(1) != Some(0))?;
        Some((1 << zeros) - 1 + self.fixed(zeros)?)
    }
}

/// The type and the payload of each message in an unescaped SEI unit, after its header.
pub(super) fn sei_messages(mut rest: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    std::iter::from_fn(move || {
        let (kind, after_kind) = split_number(rest)?;
        let (size, after_size) = split_number(after_kind)?;
        let payload;
        (payload, rest) = after_size.split_at(size.min(after_size.len()));
        Some((kind, payload))
    })
}

/// SEI writes a number as a sum of bytes, which ends with the first byte below 255.
fn split_number(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let last = bytes.iter().position(|&byte| byte != 0xff)?;
    Some((255 * last + usize::from(bytes[last]), &bytes[last + 1..]))
}
