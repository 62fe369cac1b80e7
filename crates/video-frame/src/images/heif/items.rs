//! The items of a HEIF file, as its `meta` box lists them.

use std::collections::BTreeMap;

use crate::endian::big_endian;

/// A box's type and its contents.
pub(super) type Boxed<'a> = (&'a [u8; 4], &'a [u8]);

/// Reads fields from the front of some bytes. Each call gives `None` if too few are left.
pub(super) struct Fields<'a>(pub(super) &'a [u8]);

impl<'a> Fields<'a> {
    pub(super) fn take(&mut self, count: usize) -> Option<&'a [u8]> {
        self.0.split_off(..count)
    }

    pub(super) fn number(&mut self, bytes: usize) -> Option<usize> {
        big_endian(self.take(bytes)?).try_into().ok()
    }

    fn name(&mut self) -> Option<&'a [u8; 4]> {
        self.take(4)?.first_chunk()
    }

    /// The version and the flags with which many boxes start.
    fn version(&mut self) -> Option<(usize, usize)> {
        Some((self.number(1)?, self.number(3)?))
    }

    /// An item ID or a count of items. Later versions of a box use four bytes for these instead of
    /// two.
    fn id(&mut self, is_long: bool) -> Option<usize> {
        self.number(if is_long { 4 } else { 2 })
    }
}

/// The boxes in `bytes`, up to the first that is truncated.
pub(super) fn boxes(bytes: &[u8]) -> impl Iterator<Item = Boxed<'_>> {
    let mut rest = Fields(bytes);
    let next = move || {
        let (size, kind) = (rest.number(4)?, rest.name()?);
        let length = match size {
            0 => rest.0.len(),
            1 => rest.number(8)?.checked_sub(16)?,
            _ => size.checked_sub(8)?,
        };
        Some((kind, rest.take(length)?))
    };
    std::iter::from_fn(next).fuse()
}

pub(super) fn find<'a>(bytes: &'a [u8], kind: &[u8; 4]) -> Option<&'a [u8]> {
    boxes(bytes).find(|(own, _)| *own == kind).map(|(_, contents)| contents)
}

#[derive(Default)]
pub(super) struct Item<'a> {
    pub(super) kind: [u8; 4],
    pub(super) is_hidden: bool,
    /// The pieces of its data; `None` for one that is not in the file.
    extents: Vec<Option<&'a [u8]>>,
    /// The item's properties, in the order in which they apply.
    pub(super) properties: Vec<Boxed<'a>>,
    /// The kind of each reference, and the item that it leads to.
    references: Vec<(&'a [u8; 4], usize)>,
}

impl<'a> Item<'a> {
    pub(super) fn property(&self, kind: &[u8; 4]) -> Option<&'a [u8]> {
        self.properties.iter().find(|(own, _)| *own == kind).map(|&(_, contents)| contents)
    }

    pub(super) fn references(&self, kind: &[u8; 4]) -> impl Iterator<Item = usize> {
        self.references.iter().filter(move |(own, _)| *own == kind).map(|&(_, to)| to)
    }

    /// The item's data; `None` if any of it is missing, or it has more than `most` bytes.
    pub(super) fn data(&self, most: usize) -> Option<Vec<u8>> {
        let pieces = self.extents.iter().copied().collect::<Option<Vec<_>>>()?;
        let size = pieces.iter().map(|piece| piece.len()).sum();
        (1..=most).contains(&size).then(|| pieces.concat())
    }
}

pub(super) struct Items<'a> {
    pub(super) primary: usize,
    pub(super) all: BTreeMap<usize, Item<'a>>,
    pub(super) file_size: usize,
}

impl<'a> Items<'a> {
    /// `None` if the file lists no items, or the lists are damaged.
    pub(super) fn parse(file: &'a [u8]) -> Option<Self> {
        let meta = find(file, b"meta")?.get(4..)?;
        let mut primary = Fields(find(meta, b"pitm")?);
        let (version, _) = primary.version()?;
        let primary = primary.id(version > 0)?;
        let mut items = Self { primary, all: BTreeMap::new(), file_size: file.len() };
        items.read_kinds(find(meta, b"iinf")?)?;
        items.read_locations(
            find(meta, b"iloc")?,
            file,
            find(meta, b"idat").unwrap_or_default(),
        )?;
        items.read_properties(find(meta, b"iprp")?)?;
        find(meta, b"iref").map_or(Some(()), |list| items.read_references(list))?;
        items.all.contains_key(&primary).then_some(items)
    }

    fn read_kinds(&mut self, list: &[u8]) -> Option<()> {
        let mut list = Fields(list);
        let (version, _) = list.version()?;
        list.id(version > 0)?;
        for (_, entry) in boxes(list.0) {
            let mut entry = Fields(entry);
            let (version, flags) = entry.version()?;
            let item = self.all.entry(entry.id(version > 2)?).or_default();
            let _protection = entry.take(2)?;
            (item.kind, item.is_hidden) = (*entry.name()?, flags & 1 != 0);
        }
        Some(())
    }

    /// Reads the `iloc` box. An item's data is in `file`, or in the `inline` bytes of the `meta`
    /// box.
    fn read_locations(&mut self, list: &[u8], file: &'a [u8], inline: &'a [u8]) -> Option<()> {
        let mut list = Fields(list);
        let ((version, _), sizes) = (list.version()?, list.number(2)?);
        let [offset_bytes, length_bytes, base_bytes, index_bytes] =
            [12, 8, 4, 0].map(|shift| sizes >> shift & 15);
        for _ in 0..list.id(version > 1)? {
            let item = self.all.entry(list.id(version > 1)?).or_default();
            let method = if version > 0 { list.number(2)? & 15 } else { 0 };
            let is_in_this_file = list.number(2)? == 0;
            let store = [file, inline].get(method).copied().filter(|_| is_in_this_file);
            let (base, count) = (list.number(base_bytes)?, list.number(2)?);
            // Extents whose entries have no size could be listed in huge numbers by a tiny box.
            if count > 1 && length_bytes == 0 {
                return None;
            }
            for _ in 0..count {
                list.take(if version > 0 { index_bytes } else { 0 })?;
                let start = base.checked_add(list.number(offset_bytes)?)?;
                let rest = store.and_then(|store| store.get(start..));
                item.extents.push(match list.number(length_bytes)? {
                    0 => rest,
                    length => rest.and_then(|rest| rest.get(..length)),
                });
            }
        }
        Some(())
    }

    fn read_properties(&mut self, lists: &'a [u8]) -> Option<()> {
        let properties = Vec::from_iter(boxes(find(lists, b"ipco")?));
        for (_, list) in boxes(lists).filter(|(kind, _)| *kind == b"ipma") {
            let mut list = Fields(list);
            let (version, flags) = list.version()?;
            // The first bit of an entry says whether the property is essential.
            let (bytes, mask) = if flags & 1 == 0 { (1, 0x7f) } else { (2, 0x7fff) };
            for _ in 0..list.number(4)? {
                let item = self.all.entry(list.id(version > 0)?).or_default();
                for _ in 0..list.number(1)? {
                    if let Some(index) = (list.number(bytes)? & mask).checked_sub(1) {
                        item.properties.push(*properties.get(index)?);
                    }
                }
            }
        }
        Some(())
    }

    fn read_references(&mut self, list: &'a [u8]) -> Option<()> {
        let mut list = Fields(list);
        let (version, _) = list.version()?;
        for (kind, entry) in boxes(list.0) {
            let mut entry = Fields(entry);
            let item = self.all.entry(entry.id(version > 0)?).or_default();
            for _ in 0..entry.number(2)? {
                item.references.push((kind, entry.id(version > 0)?));
            }
        }
        Some(())
    }
}
