//! Winograd's three steps for a block of tiles, whose points stay in the second cache between them.

use std::ops::Range;
use std::ptr;

use core_types::Result;

use super::transforms::{self, MAX_POINTS, outputs};
use crate::conv::filter::{Filter, Panel, Panels};
use crate::conv::indirection::{Tables, with_floats_and_addresses};
use crate::conv::strip::{Factors, Strip};
use crate::conv::tasks::Work;
use crate::conv::{Epilogue, Images, Sweep};
use crate::vector::{MAX_LANES, Vector};

/// About how many elements the points of a block have, before and after their product by one panel.
const BLOCK_ELEMENTS: usize = 1 << 17;
/// The weights are read once for each block, so it has at least this many tiles.
const MIN_BLOCK_TILES: usize = 24;

/// A convolution whose tiles have `ROWS` by `COLUMNS` points.
pub(super) struct Tiles<'a, const ROWS: usize, const COLUMNS: usize> {
    sweep: &'a Sweep,
    filter: Filter,
    epilogue: &'a Epilogue,
    /// The rows and the columns of tiles in an image.
    grid: [usize; 2],
}

/// Scratch with a matrix of tiles by channels for each point.
#[derive(Clone, Copy)]
struct Points {
    first: *mut f32,
    tile_stride: usize,
    point_stride: usize,
}

/// A stride of an odd number of cache lines spreads the points over the sets of the cache.
fn point_stride(tiles: usize, tile_stride: usize) -> usize {
    ((tiles * tile_stride).div_ceil(MAX_LANES) | 1) * MAX_LANES
}

impl<'a, const ROWS: usize, const COLUMNS: usize> Tiles<'a, ROWS, COLUMNS> {
    const TILE: [usize; 2] = [outputs(ROWS), outputs(COLUMNS)];

    pub(super) fn new(sweep: &'a Sweep, filter: Filter, epilogue: &'a Epilogue) -> Self {
        let grid = [0, 1].map(|axis| sweep.geometry.output[axis].div_ceil(Self::TILE[axis]));
        Self { sweep, filter, epilogue, grid }
    }

    /// # Safety
    /// As for [`convolve`](crate::convolve).
    pub(super) unsafe fn convolve<V: Vector>(&self, packed: &[f32]) -> Result<()> {
        let (points, panels) = (ROWS * COLUMNS, Panels::new::<V>(self.filter.outputs));
        let widths = [self.filter.channels.next_multiple_of(V::LANES), panels.get(0).padded];
        let tiles = self.sweep.batch * self.grid[0] * self.grid[1];
        let work = Work {
            rows: tiles,
            max_rows: (BLOCK_ELEMENTS / points / (widths[0] + widths[1])).max(MIN_BLOCK_TILES),
            panels: panels.count,
            row_cost: packed.len() / V::LANES,
            divides_weights: self.filter.outputs > tiles,
            // Each part of the panels transforms the input again.
            tasks_per_thread: 1,
        };
        work.share(|tiles, numbers| {
            let (count, strides) = (tiles.len(), widths.map(|it| point_stride(tiles.len(), it)));
            let floats = points * (strides[0] + strides[1]) + widths[0];
            with_floats_and_addresses([floats, 2 * count], |floats, addresses| {
                let (zeros, floats) = floats.split_at_mut(widths[0]);
                zeros.fill(0.0);
                let [inputs, products] = [0, 1].map(|side| Points {
                    first: floats.as_mut_ptr().wrapping_add(side * points * strides[0]),
                    tile_stride: widths[side],
                    point_stride: strides[side],
                });
                let lists = [inputs, products].into_iter().zip(addresses.chunks_mut(count));
                for (Points { first, tile_stride, .. }, list) in lists {
                    for (tile, address) in list.iter_mut().enumerate() {
                        *address = first.wrapping_add(tile * tile_stride);
                    }
                }
                let (from, to) = addresses.split_at(count);
                let tables = Tables { inputs: from, results: to, residuals: &[] };
                // SAFETY: the caller's promise; the scratch holds every point; and no other task has
                // these tiles of these panels.
                unsafe {
                    self.transform_input::<V>(tiles.clone(), zeros.as_ptr(), inputs);
                    for panel in numbers.map(|number| panels.get(number)) {
                        let weights = &packed[panel.first * self.filter.terms()..];
                        self.multiply::<V>(tables, strides, panel.padded, weights);
                        self.transform_products::<V>(tiles.clone(), products, panel);
                    }
                }
            })
        })
    }

    /// The image, the row and the column of a tile's first output pixel.
    #[inline(always)]
    fn corner(&self, tile: usize) -> [isize; 3] {
        let (line, column) = (tile / self.grid[1], tile % self.grid[1] * Self::TILE[1]);
        let (image, row) = (line / self.grid[0], line % self.grid[0] * Self::TILE[0]);
        [image as isize, row as isize, column as isize]
    }

    unsafe fn transform_input<V: Vector>(
        &self,
        tiles: Range<usize>,
        zeros: *const f32,
        to: Points,
    ) {
        let (Sweep { geometry, input, .. }, channels) = (*self.sweep, self.filter.channels);
        V::enable(
            #[inline(always)]
            move || {
                for (place, tile) in tiles.enumerate() {
                    let ([image, top, left], mut pixels) =
                        (self.corner(tile), [[zeros; COLUMNS]; ROWS]);
                    for (y, pixels) in (top - geometry.padding[0]..).zip(&mut pixels) {
                        for (x, pixel) in (left - geometry.padding[1]..).zip(pixels) {
                            if (0..geometry.image[0]).contains(&y)
                                && (0..geometry.image[1]).contains(&x)
                            {
                                *pixel = input.pixel([image, y, x]);
                            }
                        }
                    }
                    let to = Points { first: to.first.wrapping_add(place * to.tile_stride), ..to };
                    let whole = channels / V::LANES * V::LANES;
                    // SAFETY: each pixel is in the image or is the zeros, and has these channels.
                    unsafe {
                        for channel in (0..whole).step_by(V::LANES) {
                            Self::transform_vector::<V>(&pixels, channel, V::LANES, to);
                        }
                        if whole < channels {
                            Self::transform_vector::<V>(&pixels, whole, channels - whole, to);
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn transform_vector<V: Vector>(
        pixels: &[[*const f32; COLUMNS]; ROWS],
        channel: usize,
        count: usize,
        to: Points,
    ) {
        let mut columns = [[V::zero(); MAX_POINTS]; MAX_POINTS];
        // SAFETY: the caller's promise.
        unsafe {
            for row in 0..ROWS {
                let mut line = [V::zero(); MAX_POINTS];
                for column in 0..COLUMNS {
                    line[column] = V::read(std::slice::from_raw_parts(
                        pixels[row][column].add(channel),
                        count,
                    ));
                }
                let line = transforms::of_input::<V, COLUMNS>(line);
                for column in 0..COLUMNS {
                    columns[column][row] = line[column];
                }
            }
            for (column, &line) in columns[..COLUMNS].iter().enumerate() {
                for (row, point) in transforms::of_input::<V, ROWS>(line)[..ROWS].iter().enumerate()
                {
                    point.store(to.first.add((row * COLUMNS + column) * to.point_stride + channel));
                }
            }
        }
    }

    /// The tables have the tiles at the first point, and `strides` lead to the other points.
    unsafe fn multiply<V: Vector>(
        &self,
        tables: Tables<'_>,
        strides: [usize; 2],
        width: usize,
        weights: &[f32],
    ) {
        let depth = self.filter.channels;
        for point in 0..ROWS * COLUMNS {
            let panel = Panel { first: point * strides[1], len: width, padded: width };
            let factors = Factors {
                inputs: tables.inputs,
                taps: 1,
                first_channel: point * strides[0],
                depth,
                weights: &weights[point * depth * width..],
            };
            // SAFETY: the caller's promise.
            unsafe { Strip::new(tables, panel, &Epilogue::NONE).multiply::<V>(factors) };
        }
    }

    /// Lists the pixels of a tile in row-major order, with null for those beyond the image.
    #[inline(always)]
    fn list_pixels(&self, images: Images, [image, top, left]: [isize; 3]) -> [*mut f32; 16] {
        let (mut list, [height, width]) = ([ptr::null_mut(); 16], self.sweep.geometry.output);
        for (at, pixel) in list[..Self::TILE[0] * Self::TILE[1]].iter_mut().enumerate() {
            let (y, x) =
                (top + (at / Self::TILE[1]) as isize, left + (at % Self::TILE[1]) as isize);
            if y < height as isize && x < width as isize {
                *pixel = images.pixel([image, y, x]);
            }
        }
        list
    }

    unsafe fn transform_products<V: Vector>(
        &self,
        tiles: Range<usize>,
        from: Points,
        panel: Panel,
    ) {
        V::enable(
            #[inline(always)]
            move || {
                let epilogue = *self.epilogue;
                for (place, tile) in tiles.enumerate() {
                    let corner = self.corner(tile);
                    let mut results = self.list_pixels(self.sweep.result, corner);
                    let residuals = epilogue.residual.map(|it| self.list_pixels(it, corner));
                    let residuals = residuals.as_ref().map_or(&[][..], |list| list);
                    // SAFETY: the caller's promise.
                    unsafe {
                        for lane in (0..panel.len).step_by(V::LANES) {
                            let tables = Tables { inputs: &[], results: &results, residuals };
                            let first = from.first.add(place * from.tile_stride + lane);
                            let strip = Strip::new(tables, panel.vector::<V>(lane), &epilogue);
                            Self::store_vector::<V>(Points { first, ..from }, strip);
                        }
                        let mut count = 0;
                        for at in 0..Self::TILE[0] * Self::TILE[1] {
                            results[count] = results[at];
                            count += usize::from(!results[at].is_null());
                        }
                        let tables = Tables { inputs: &[], results: &results[..count], residuals };
                        Strip::new(tables, panel, &epilogue).activate::<V>(&epilogue);
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn store_vector<V: Vector>(from: Points, strip: Strip<'_>) {
        let mut rows = [[V::zero(); MAX_POINTS]; MAX_POINTS];
        // SAFETY: the caller's promise.
        unsafe {
            for column in 0..COLUMNS {
                let mut line = [V::zero(); MAX_POINTS];
                for (row, point) in line[..ROWS].iter_mut().enumerate() {
                    *point = V::load(from.first.add((row * COLUMNS + column) * from.point_stride));
                }
                let line = transforms::of_products::<V, ROWS>(line);
                for (row, sum) in rows[..Self::TILE[0]].iter_mut().zip(line) {
                    row[column] = sum;
                }
            }
            for (row, &line) in rows[..Self::TILE[0]].iter().enumerate() {
                let line = transforms::of_products::<V, COLUMNS>(line);
                for (column, &sum) in line[..Self::TILE[1]].iter().enumerate() {
                    let at = row * Self::TILE[1] + column;
                    if !strip.results[at].is_null() {
                        strip.store(at, [[sum]]);
                    }
                }
            }
        }
    }
}
