//! Upsampling chroma to the size of the picture by linear interpolation.
//!
//! The conversion for video repeats each chroma sample instead, which leaves visible steps at
//! colour edges.

use media_picture::internal::{Matrix, Picture, PictureFormat, Plane};

/// Calls `work` with the picture in 4:4:4.
pub(super) fn with_interpolated<T>(
    picture: &Picture<'_>,
    work: impl FnOnce(&Picture<'_>) -> T,
) -> T {
    let own = picture.format;
    let is_halved = own.chroma_shift == [1, 1] || own.chroma_shift == [1, 0];
    if !is_halved || own.matrix == Matrix::Grey {
        work(picture)
    } else if own.sample_bytes() == 1 {
        with_samples::<u8, T>(picture, work)
    } else {
        with_samples::<u16, T>(picture, work)
    }
}

fn with_samples<Sample, T>(picture: &Picture<'_>, work: impl FnOnce(&Picture<'_>) -> T) -> T
where
    Sample: bytemuck::Pod + Into<u32> + TryFrom<u32>,
{
    let PictureFormat { size: [width, height], chroma_shift: [_, row_shift], .. } = picture.format;
    let [columns, rows] = picture.format.plane_size(1);
    let planes = [1, 2].map(|plane| {
        let mut samples = Vec::<Sample>::with_capacity(width * height);
        for y in 0..height {
            let nearest = if row_shift == 0 { [y; 2] } else { neighbours(y, rows) };
            let [near, far] = nearest.map(|row| picture.row::<Sample>(plane, row));
            samples.extend((0..width).map(|x| {
                let [first, second] =
                    neighbours(x, columns).map(|at| 3 * near[at].into() + far[at].into());
                let mean = Sample::try_from((3 * first + second + 8) / 16);
                mean.unwrap_or_else(|_| unreachable!("a mean is no greater than its samples"))
            }));
        }
        samples
    });
    let [blue, red] = planes.each_ref().map(|samples| Plane {
        bytes: bytemuck::cast_slice(samples),
        stride: width * size_of::<Sample>(),
    });
    let format = PictureFormat { chroma_shift: [0; 2], ..picture.format };
    work(&Picture { format, planes: [picture.planes[0], blue, red] })
}

/// The indices of the nearer and the farther chroma sample for `pixel`. There are `count` samples,
/// each sited midway between its two pixels.
fn neighbours(pixel: usize, count: usize) -> [usize; 2] {
    let near = pixel / 2;
    [near, if pixel.is_multiple_of(2) { near.saturating_sub(1) } else { (near + 1).min(count - 1) }]
}
