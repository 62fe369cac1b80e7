//! The fused pass from a decoder's planes to frames, against the standards' formulas in `f64`.

mod noise;
mod reference;
mod separation;

use anyhow::{Context, Result, ensure};
use core_tensor::{DType, Error, Tensor};
use media_picture::internal::{Converter, Gamut, Matrix, PictureFormat};
use media_picture::{Crop, FrameFormat, Hdr, Interpolation};

use self::noise::Noise;
use self::reference::{Expected, Taps, taps, tone_mapped};
use self::separation::frames_become_the_planes_of_an_encoder;
use super::Skip;
use crate::guarded::{Fixture, POISON};

cases!("pictures":
    colour_matrices_and_ranges,
    subsamplings_depths_and_odd_sizes,
    resizing_up_and_down,
    crops_filters_and_flips,
    letterboxes_have_bars_of_the_padding,
    interlaced_chroma_stays_with_its_field,
    margins_are_left_out,
    each_picture_keeps_its_displayed_proportions,
    tone_mapping,
    surfaces_of_a_hardware_decoder,
    dtypes_and_destination_strides,
    format_changing_between_frames,
    extreme_reduction_is_right_or_refused,
    frames_become_the_planes_of_an_encoder,
);

const USUAL: PictureFormat = PictureFormat::yuv420p([70, 38]);
const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// One frame of `noise` in `format`, which gives this many channels, rows and columns.
fn frame(
    fixture: &Fixture,
    noise: &Noise,
    format: &FrameFormat,
    [channels, height, width]: [usize; 3],
    dtype: DType,
) -> Result<Tensor> {
    let frames = Tensor::empty(&[1, channels, height, width], dtype, &fixture.queue)?;
    let format = format.clone().dtype(dtype);
    noise.convert(&Converter::new(frames.clone(), &format, noise.format.size)?, &[0])?;
    Ok(frames.select(0, 0)?)
}

fn check_format(
    fixture: &Fixture,
    source: PictureFormat,
    format: &FrameFormat,
    expected: &Expected,
    dtype: DType,
) -> Result<()> {
    let noise = Noise::new(source);
    let shape = [expected.channels.len(), expected.rows.len(), expected.columns.len()];
    (expected.check(&noise, &frame(fixture, &noise, format, shape, dtype)?))
        .with_context(|| format!("{source:?} to {format:?} in {dtype}"))
}

fn check(fixture: &Fixture, source: PictureFormat, size: [usize; 2], dtype: DType) -> Result<()> {
    let format = FrameFormat::rgb().size(size[0], size[1]);
    check_format(fixture, source, &format, &Expected::resized(source.size, size), dtype)
}

fn colour_matrices_and_ranges(fixture: &Fixture) -> Result<()> {
    let usual = [Matrix::BT601, Matrix::BT709, Matrix::BT2020];
    let orders: [(_, &[usize]); 3] = [
        (FrameFormat::rgb(), &[0, 1, 2]),
        (FrameFormat::bgr(), &[2, 1, 0]),
        (FrameFormat::grey(), &[3]),
    ];
    for matrix in usual.into_iter().chain([Matrix::YCgCo, Matrix::Gbr, Matrix::Grey]) {
        for (full_range, (format, channels)) in [false, true]
            .into_iter()
            .flat_map(|is_full| orders.iter().map(move |order| (is_full, order)))
        {
            let expected = Expected { channels, ..Expected::resized(USUAL.size, USUAL.size) };
            let source = PictureFormat { matrix, full_range, ..USUAL };
            check_format(fixture, source, format, &expected, DType::U8)?;
        }
    }
    Ok(())
}

fn subsamplings_depths_and_odd_sizes(fixture: &Fixture) -> Result<()> {
    for (chroma_shift, depth) in
        [([1, 1], 8), ([1, 0], 8), ([0, 0], 8), ([2, 2], 8), ([1, 1], 10), ([0, 1], 16)]
    {
        for size in [[1, 1], [3, 5], [127, 63], [1029, 35]] {
            let source =
                PictureFormat { size, chroma_shift, depth, full_range: depth == 16, ..USUAL };
            check(fixture, source, size, DType::F32)?;
            check(fixture, source, [19, 11], DType::F32)?;
        }
    }
    Ok(())
}

fn resizing_up_and_down(fixture: &Fixture) -> Result<()> {
    for size in [[35, 19], [69, 38], [70, 39], [1, 1], [1, 80], [224, 224], [600, 2]] {
        check(fixture, USUAL, size, DType::F32)?;
    }
    check(fixture, PictureFormat { size: [1920, 1080], ..USUAL }, [224, 224], DType::F32)
}

fn crops_filters_and_flips(fixture: &Fixture) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(11);
    let kinds = [Interpolation::Nearest, Interpolation::Bilinear, Interpolation::Bicubic];
    for round in 0..60 {
        let (kind, flips) = (kinds[round % 3], [random.bool(), random.bool()]);
        let mut part_of = |len: usize| {
            let start = random.usize(..len);
            start..random.usize(start + 1..=len)
        };
        let window = USUAL.size.map(&mut part_of);
        let scaled =
            window.clone().map(|axis| if round < 12 { axis.len() } else { part_of(150).len() });
        let kept = scaled.map(&mut part_of);
        let [before, after] =
            [&window, &kept].map(|[x, y]| Crop::at(x.start, y.start, x.len(), y.len()));
        let format = (FrameFormat::rgb().crop(before).size(scaled[0], scaled[1]).crop(after))
            .interpolation(kind)
            .flip_horizontal(flips[0])
            .flip_vertical(flips[1]);
        let [columns, rows] = [0, 1].map(|at| {
            let all = &taps(kind, window[at].clone(), scaled[at])[kept[at].clone()];
            if flips[at] { all.iter().rev().cloned().collect() } else { all.to_vec() }
        });
        let expected = Expected { columns, rows, ..Expected::resized([1; 2], [1; 2]) };
        check_format(fixture, USUAL, &format, &expected, DType::F32)?;
    }
    Ok(())
}

fn letterboxes_have_bars_of_the_padding(fixture: &Fixture) -> Result<()> {
    let padding = [114, 0, 255];
    for (total, inner, dtype) in
        [([35, 40], [35, 19], DType::U8), ([180, 76], [140, 76], DType::F32)]
    {
        let mut format = FrameFormat::rgb().letterbox(total[0], total[1]).padding(padding);
        let mut expected = Expected { padding, ..Expected::resized(USUAL.size, inner) };
        for (at, taps) in [&mut expected.columns, &mut expected.rows].into_iter().enumerate() {
            let before: Taps = vec![Vec::new(); (total[at] - inner[at]) / 2];
            taps.splice(..0, before);
            taps.resize(total[at], Vec::new());
        }
        if dtype.is_float() {
            (format, expected.normalization) =
                (format.normalize(MEAN, DEVIATION), [MEAN, DEVIATION]);
        }
        check_format(fixture, USUAL, &format, &expected, dtype)?;
    }
    Ok(())
}

fn interlaced_chroma_stays_with_its_field(fixture: &Fixture) -> Result<()> {
    for (chroma_shift, height) in
        [([1, 1], 72), ([1, 1], 38), ([1, 1], 2), ([1, 0], 7), ([2, 2], 19)]
    {
        let size = [22, height];
        let source = PictureFormat { size, chroma_shift, is_interlaced: true, ..USUAL };
        for target in [size, [22, height / 2], [9, 5], [30, 101]] {
            check(fixture, source, target, DType::F32)?;
        }
        // A crop that starts on the bottom field, upside down.
        let format = FrameFormat::rgb().crop(Crop::at(0, 1, 22, height - 1)).flip_vertical(true);
        let mut expected = Expected::resized(size, size);
        expected.rows = expected.rows[1..].iter().rev().cloned().collect();
        check_format(fixture, source, &format, &expected, DType::F32)?;
    }
    Ok(())
}

fn margins_are_left_out(fixture: &Fixture) -> Result<()> {
    let (margins, visible) = ([[3, 6], [1, 4]], [3..64, 1..34]);
    for (is_interlaced, size) in [false, true]
        .into_iter()
        .flat_map(|is_interlaced| [[61, 33], [20, 50]].map(|size| (is_interlaced, size)))
    {
        let noise = Noise::new(PictureFormat { margins, is_interlaced, ..USUAL });
        let frames = Tensor::empty(&[1, 3, size[1], size[0]], DType::F32, &fixture.queue)?;
        let format = FrameFormat::rgb().size(size[0], size[1]).dtype(DType::F32);
        let converter = Converter::new(frames.clone(), &format, [61, 33])?;
        noise.convert(&converter, &[0])?;
        let [columns, rows] =
            [0, 1].map(|at| taps(Interpolation::Bilinear, visible[at].clone(), size[at]));
        let expected = Expected { columns, rows, ..Expected::resized([1; 2], [1; 2]) };
        expected.check(&noise, &frames.select(0, 0)?)?;

        let nothing = Noise::new(PictureFormat { margins: [[35, 35], [0, 0]], ..USUAL });
        ensure!(nothing.convert(&converter, &[0]).is_err(), "margins left no pixels");
    }
    Ok(())
}

fn each_picture_keeps_its_displayed_proportions(fixture: &Fixture) -> Result<()> {
    let (first, padding) = ([60, 30], [114, 0, 255]);
    let pictures = [(first, [1, 1]), ([30, 60], [1, 1]), (first, [1, 2]), ([30, 30], [4, 1])]
        .map(|(size, pixel_aspect)| Noise::new(PictureFormat { size, pixel_aspect, ..USUAL }));
    let rgb = || FrameFormat::rgb().padding(padding).dtype(DType::F32);
    // The size of the frames, and what each picture is resized to. It is centred in its frame.
    for (format, total, sizes) in [
        (rgb().letterbox(40, 40), [40, 40], [[40, 20], [20, 40], [40, 40], [40, 10]]),
        (rgb().shorter_side(20), [40, 20], [[40, 20], [10, 20], [20, 20], [40, 10]]),
        (
            rgb().shorter_side(20).crop(Crop::centre(16, 16)),
            [16, 16],
            [[40, 20], [20, 40], [20, 20], [80, 20]],
        ),
    ] {
        let frames = Tensor::empty(&[2, 3, total[1], total[0]], DType::F32, &fixture.queue)?;
        let converter = Converter::new(frames.clone(), &format, first)?;
        // Each picture overwrites the one before it, so stale bars or pixels would show.
        for at in [0, 1, 2, 3, 0] {
            pictures[at].convert(&converter, &[1])?;
            let mut expected =
                Expected { padding, ..Expected::resized(pictures[at].format.size, sizes[at]) };
            for (taps, total) in [&mut expected.columns, &mut expected.rows].into_iter().zip(total)
            {
                taps.drain(..taps.len().saturating_sub(total) / 2);
                taps.splice(..0, vec![Vec::new(); total.saturating_sub(taps.len()) / 2]);
                taps.resize(total, Vec::new());
            }
            (expected.check(&pictures[at], &frames.select(0, 1)?))
                .with_context(|| format!("picture {at} in {format:?}"))?;
        }
    }
    Ok(())
}

fn tone_mapping(fixture: &Fixture) -> Result<()> {
    // Relative to the brightest channel. The reference's three coefficients are each rounded to
    // four places, which acts in both directions. The piecewise linear curves add a tenth to that.
    const TOLERANCE: f64 = 2.0 * 3.0 * 0.5e-4 * 1.1;
    let ([width, height], format) = (USUAL.size, FrameFormat::rgb());
    for (hdr, gamut) in [
        (Hdr::Pq, Gamut::Bt2020),
        (Hdr::Pq, Gamut::P3),
        (Hdr::Hlg, Gamut::Bt2020),
        (Hdr::Hlg, Gamut::Bt709),
    ] {
        let source =
            PictureFormat { depth: 10, matrix: Matrix::BT2020, hdr: Some((hdr, gamut)), ..USUAL };
        let (unmapped, signal) =
            (format.clone().tone_map(false), Expected::resized(USUAL.size, USUAL.size));
        check_format(fixture, source, &unmapped, &signal, DType::F32).context("turned off")?;
        let noise = Noise::new(source);
        let values =
            frame(fixture, &noise, &format, [3, height, width], DType::F32)?.to_vec::<f32>()?;
        for (at, value) in values.into_iter().enumerate() {
            let [red, green, blue, _] = noise.pixel(at % width, at / width % height);
            let signal = [red, green, blue].map(|signal| signal.clamp(0.0, 1.0));
            let expected = tone_mapped(signal, hdr, gamut)[at / (width * height)];
            let light = f64::from(value).powf(2.4);
            ensure!(
                (light - expected).abs() <= TOLERANCE,
                "{hdr:?}: {signal:?} gives {light}, expected {expected}"
            );
        }
    }
    check_format(fixture, USUAL, &format, &Expected::resized(USUAL.size, USUAL.size), DType::F32)
}

fn surfaces_of_a_hardware_decoder(fixture: &Fixture) -> Result<()> {
    ensure!(!fixture.device().is_cpu(), Skip("a CPU has no surfaces"));
    for (depth, [width, height]) in [(8, [71, 37]), (8, [30, 50]), (10, [71, 37]), (10, [30, 50])] {
        let noise = Noise::new(PictureFormat { size: [71, 37], depth, ..USUAL });
        let frames = Tensor::empty(&[1, 3, height, width], DType::F32, &fixture.queue)?;
        let format = FrameFormat::rgb().size(width, height).dtype(DType::F32);
        let converter = Converter::new(frames.clone(), &format, noise.format.size)?;
        let mut surface = noise.surface(&fixture.queue)?;
        converter.convert_surface(&surface, &[0])?;
        Expected::resized(noise.format.size, [width, height])
            .check(&noise, &frames.select(0, 0)?)?;
        surface.pitches[1] += 1;
        ensure!(converter.convert_surface(&surface, &[0]).is_err(), "a surface overran its buffer");
    }
    Ok(())
}

fn dtypes_and_destination_strides(fixture: &Fixture) -> Result<()> {
    let noise = Noise::new(USUAL);
    for dtype in [DType::U8, DType::F16, DType::F32] {
        let plain = FrameFormat::rgb().dtype(dtype);
        let format = if dtype.is_float() { plain.normalize(MEAN, DEVIATION) } else { plain };
        for [width, height] in [USUAL.size, [45, 33]] {
            let format = format.clone().size(width, height);
            let mut expected = Expected::resized(USUAL.size, [width, height]);
            if dtype.is_float() {
                expected.normalization = [MEAN, DEVIATION];
            }
            let empty = |shape: [usize; 4]| Tensor::empty(&shape, dtype, &fixture.queue);
            let destinations = [
                empty([3, 3, height, width])?,
                empty([3, height, width, 3])?.permute(&[0, 3, 1, 2])?,
                empty([3, 3, width, height])?.permute(&[0, 1, 3, 2])?.flip(3)?,
                empty([height, width, 4, 3])?.permute(&[3, 2, 0, 1])?.slice(1, ..3, -1)?,
            ];
            for frames in destinations {
                noise.convert(&Converter::new(frames.clone(), &format, USUAL.size)?, &[2, 0])?;
                for slot in [0, 2] {
                    (expected.check(&noise, &frames.select(0, slot)?))
                        .with_context(|| format!("{dtype} {:?}", frames.layout()))?;
                }
                let between = frames.select(0, 1)?.contiguous()?.trimmed()?;
                ensure!(
                    fixture.download(between.buffer())?.iter().all(|&byte| byte == POISON),
                    "another frame changed"
                );
            }
        }
    }
    Ok(())
}

fn format_changing_between_frames(fixture: &Fixture) -> Result<()> {
    let formats = [
        USUAL,
        PictureFormat { size: [140, 90], ..USUAL },
        PictureFormat { matrix: Matrix::BT601, ..USUAL },
    ];
    let frames = Tensor::empty(&[3, 3, USUAL.size[1], USUAL.size[0]], DType::U8, &fixture.queue)?;
    let (converter, pictures) =
        (Converter::new(frames.clone(), &FrameFormat::rgb(), USUAL.size)?, formats.map(Noise::new));
    pictures.iter().enumerate().try_for_each(|(slot, noise)| noise.convert(&converter, &[slot]))?;
    pictures.iter().enumerate().try_for_each(|(slot, noise)| {
        Expected::resized(noise.format.size, USUAL.size).check(noise, &frames.select(0, slot)?)
    })
}

fn extreme_reduction_is_right_or_refused(fixture: &Fixture) -> Result<()> {
    check(fixture, PictureFormat { size: [1280, 720], ..USUAL }, [1, 1], DType::F32)?;
    let cuts_loops_short = fixture.device().limits().loop_iterations.is_some();
    match check(fixture, PictureFormat { size: [4, 70_000], ..USUAL }, [1, 1], DType::F32) {
        Err(error)
            if cuts_loops_short
                && matches!(error.downcast_ref(), Some(Error::Unsupported { .. })) =>
        {
            Ok(())
        }
        outcome => outcome,
    }
}
