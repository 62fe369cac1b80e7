//! A method's values, as the file has them.

use core_types::{DType, DimOrder, Layout, MAX_RANK};

use super::builder::Builder;
use super::flatbuffer::Table;
use super::{Damage, Reader, Result, bail, ensure, position};
use crate::arguments::dtype_of_code;
use crate::method::{Declared, Origin, Sizes, Slot, SlotId};

mod tensor {
    pub(super) const SCALAR_TYPE: usize = 0;
    pub(super) const STORAGE_OFFSET: usize = 1;
    pub(super) const SIZES: usize = 2;
    pub(super) const DIM_ORDER: usize = 3;
    pub(super) const BUFFER_INDEX: usize = 5;
    pub(super) const ALLOCATION: usize = 6;
    pub(super) const LAYOUT: usize = 7;
    pub(super) const DYNAMISM: usize = 8;
    pub(super) const EXTRA: usize = 9;
}

mod extra {
    pub(super) const MUTABLE_SEGMENT: usize = 0;
    pub(super) const NAME: usize = 1;
    pub(super) const LOCATION: usize = 2;
}

/// What the file says about where a tensor's elements are.
#[derive(Clone, Copy, Default)]
pub(super) struct Placement<'a> {
    /// Its arena and its offset there, if the exporter planned its memory.
    pub(super) planned: Option<(u32, u64)>,
    /// Its position among the stored tensors, or 0 if it is not stored in the program.
    pub(super) stored: u32,
    /// Which of the segments of first values `stored` refers to, if it is planned too.
    pub(super) group: u64,
    /// Its name in the PyTorch module, or nothing.
    pub(super) name: &'a str,
    pub(super) is_external: bool,
}

/// Gives value `i` slot `i`, in which every tensor is `Computed` for now. The result has each
/// value's placement, which is empty unless it is a tensor that can be represented.
pub(super) fn read<'a>(
    values: &[Table<'a>],
    builder: &mut Builder<'_>,
    reader: &mut Reader<'_>,
) -> Result<Vec<Placement<'a>>> {
    for _ in values {
        builder.slot(Slot::None)?;
    }
    let mut placements = vec![Placement::default(); values.len()];
    for (id, value) in values.iter().enumerate() {
        let slot = read_value(*value, values.len(), &mut placements[id], builder, reader);
        builder.slots[id] = slot.map_err(|damage| damage.within(format_args!("value {id}")))?;
    }
    builder.check_lists(0..values.len())?;
    Ok(placements)
}

fn read_value<'a>(
    value: Table<'a>,
    count: usize,
    placement: &mut Placement<'a>,
    builder: &mut Builder<'_>,
    reader: &mut Reader<'_>,
) -> Result<Slot> {
    let (kind, table) = value.union(0)?;
    Ok(match kind {
        1 => Slot::None,
        2 => Slot::Int(table.number(0)?),
        3 => Slot::Bool(table.number::<u8>(0)? != 0),
        4 => Slot::Double(table.number(0)?),
        5 => Slot::Tensor(read_tensor(table, placement, reader)?, Origin::Computed),
        6 => Slot::String(table.string(0)?.into()),
        7 => Slot::List(positions(table.numbers::<i64>(0)?, count)?),
        8 => builder.list_of(table.numbers(0)?, Slot::Double)?,
        9 => builder.list_of(table.numbers::<u8>(0)?, |item| Slot::Bool(item != 0))?,
        10 => Slot::List(positions(table.numbers::<i32>(0)?, count)?),
        11 => {
            let items = table.numbers::<i32>(0)?.into_iter().map(|item| match item {
                -1 => builder.slot(Slot::None),
                _ => position(item, count, "value"),
            });
            Slot::List(items.collect::<Result<_>>()?)
        }
        _ => {
            reader.lacks(format!("values of kind {kind}"));
            Slot::None
        }
    })
}

/// Numbers from the file as positions among `count` values.
pub(super) fn positions(numbers: Vec<impl Into<i64>>, count: usize) -> Result<Vec<SlotId>> {
    numbers.into_iter().map(|number| position(number, count, "value")).collect()
}

fn read_tensor<'a>(
    table: Table<'a>,
    placement: &mut Placement<'a>,
    reader: &mut Reader<'_>,
) -> Result<Declared> {
    let dtype = match dtype_of(table.number(tensor::SCALAR_TYPE)?) {
        _ if table.number::<i8>(tensor::LAYOUT)? != 0 => Err("sparse tensors".into()),
        _ if table.number::<i32>(tensor::STORAGE_OFFSET)? != 0 => {
            Err("tensors with a storage offset".into())
        }
        dtype => dtype,
    };
    let Ok(dtype) = dtype.map_err(|what| reader.lacks(what)) else {
        return Ok(Declared::unknown(DType::U8));
    };
    if let Some(allocation) = table.table(tensor::ALLOCATION)? {
        let [low, high] = [allocation.number::<u32>(1)?, allocation.number(2)?].map(u64::from);
        placement.planned = Some((allocation.number(0)?, high << 32 | low));
    }
    placement.stored = table.number(tensor::BUFFER_INDEX)?;
    if let Some(extra) = table.table(tensor::EXTRA)? {
        placement.group = extra.number(extra::MUTABLE_SEGMENT)?;
        placement.name = extra.string(extra::NAME)?;
        placement.is_external = extra.number::<u8>(extra::LOCATION)? != 0;
    }
    let mut shape = table.numbers::<i32>(tensor::SIZES)?;
    let sizes = match table.number::<u8>(tensor::DYNAMISM)? {
        _ if placement.has_data() => Sizes::Exact,
        0 => Sizes::Exact,
        1 => Sizes::Bounded,
        2 => {
            shape.fill(0);
            Sizes::Unknown
        }
        other => bail!("its shape is of the unknown kind {other}"),
    };
    declare(dtype, &shape, &table.numbers(tensor::DIM_ORDER)?, sizes)
}

impl Placement<'_> {
    pub(super) fn has_data(&self) -> bool {
        self.is_external || self.stored > 0
    }
}

/// The dtype with PyTorch's code, or a phrase that names it.
pub(super) fn dtype_of(code: i8) -> std::result::Result<DType, String> {
    if let Some(dtype) = dtype_of_code(code.into()) {
        return Ok(dtype);
    }
    let name = match code {
        12 => "qint8",
        13 => "quint8",
        14 => "qint32",
        16 => "quint4x2",
        17 => "quint2x4",
        22 => "bits16",
        23 => "float8_e5m2",
        24 => "float8_e4m3fn",
        25 => "float8_e5m2fnuz",
        26 => "float8_e4m3fnuz",
        28 => "uint32",
        29 => "uint64",
        _ => return Err(format!("the dtype with code {code}")),
    };
    Err(format!("the dtype {name}"))
}

/// A checked type. An empty `dim_order` means row-major.
pub(super) fn declare(
    dtype: DType,
    shape: &[impl Into<i64> + Copy],
    dim_order: &[u8],
    sizes: Sizes,
) -> Result<Declared> {
    let rank = shape.len();
    ensure!(rank <= MAX_RANK, "rank {rank} is above the limit of {MAX_RANK}");
    let size = |&size| {
        let size: i64 = Into::into(size);
        usize::try_from(size).map_err(|_| Damage::new(format!("an axis has the size {size}")))
    };
    let shape = shape.iter().map(size).collect::<Result<Vec<_>>>()?;
    let axes = match dim_order.is_empty() || rank == 0 {
        true => Vec::from_iter(0..rank),
        false => dim_order.iter().map(|&axis| axis.into()).collect(),
    };
    let check = |order| Layout::with_dim_order(&shape, &order).map(|_| order);
    let dim_order = DimOrder::new(&axes).and_then(check);
    let dim_order = dim_order.map_err(|error| Damage::new(error.to_string()))?;
    Ok(Declared { dtype, shape, dim_order, sizes })
}

impl Declared {
    /// The type of a tensor of which only the dtype is known.
    pub(super) fn unknown(dtype: DType) -> Self {
        let dim_order = DimOrder::new(&[]).expect("a scalar has no axes");
        Self { dtype, shape: Vec::new(), dim_order, sizes: Sizes::Unknown }
    }

    pub(super) fn byte_count(&self) -> usize {
        self.shape.iter().product::<usize>() * self.dtype.size()
    }

    /// The shape, as an operator's argument.
    pub(super) fn signed_shape(&self) -> Vec<i64> {
        self.shape.iter().map(|&size| size as i64).collect()
    }

    fn layout(&self) -> Layout {
        Layout::with_dim_order(&self.shape, &self.dim_order).expect("the shape was checked")
    }

    pub(super) fn is_row_major(&self) -> bool {
        self.layout().is_contiguous()
    }

    /// Whether the same bytes mean the same tensor under both types.
    pub(super) fn is_stored_as(&self, other: &Self) -> bool {
        (self.dtype, &self.shape) == (other.dtype, &other.shape)
            && self.layout().has_dim_order(&other.dim_order)
    }
}
