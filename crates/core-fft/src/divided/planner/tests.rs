use super::*;
use crate::divided::division::element_count;

const COMPLEX: DType = DType::ComplexF32;

fn plan(
    transform: &Transform,
    shape: &[usize],
    dtype: DType,
    division: &Division,
    options: &DividedOptions,
) -> Schedule {
    schedule(transform, shape, dtype, division, options).unwrap()
}

/// Counts, one by one, the elements that two divisions give to different parts.
fn elements_that_move(shape: &[usize], divisions: [&Division; 2]) -> usize {
    let regions = divisions.map(|division| division.ranges(shape).unwrap());
    let moves = |&number: &usize| {
        let index =
            |axis: usize| number / shape[axis + 1..].iter().product::<usize>() % shape[axis];
        let [from, to] = regions.each_ref().map(|regions| {
            let holds = |region: &Vec<std::ops::Range<usize>>| {
                (0..shape.len()).all(|axis| region[axis].contains(&index(axis)))
            };
            regions.iter().position(holds).unwrap()
        });
        from != to
    };
    (0..shape.iter().product()).filter(moves).count()
}

#[test]
fn no_more_bytes_are_exchanged_than_the_least_possible() {
    let (shape, fft) = ([24, 24, 24], Transform::fft(&[0, 1, 2]));
    let (transposed, returned) = (DividedOptions::new().transposed(), DividedOptions::new());
    for division in [
        Division::along(0, &[1, 1, 1, 1]),
        Division::along(2, &[1, 0, 5, 2]),
        Division::along(0, &[1, 1]).and_along(1, &[1, 1, 1]),
    ] {
        // A part that transforms a fraction `f` of the lines along a divided axis starts with that
        // fraction of their points, and must be sent the rest.
        let kept: f64 = division.fractions().iter().map(|fraction| fraction * fraction).sum();
        let least = ((1.0 - kept) * 24_f64.powi(3)).round() as usize * COMPLEX.size();
        let once = plan(&fft, &shape, COMPLEX, &division, &transposed);
        assert_eq!(once.exchanged_bytes(), least, "{once}");
        assert_eq!(elements_that_move(&shape, [&division, &once.output]) * COMPLEX.size(), least);
        let twice = plan(&fft, &shape, COMPLEX, &division, &returned);
        assert_eq!((twice.exchanged_bytes(), &twice.output), (2 * least, &division), "{twice}");
    }
}

#[test]
fn a_chosen_output_costs_only_the_elements_that_change_parts() {
    let (shape, input) = ([7, 9, 5], Division::along(0, &[3, 0, 4]));
    for (axes, output) in [
        (&[1, 2][..], input.clone()),
        (&[1, 2], Division::along(0, &[1, 1, 5])),
        (&[0, 1, 2], Division::along(1, &[2, 6, 1])),
    ] {
        let options = DividedOptions::new().output(output.clone());
        let schedule = plan(&Transform::fft(axes), &shape, COMPLEX, &input, &options);
        let least = elements_that_move(&shape, [&input, &output]) * COMPLEX.size();
        assert_eq!(schedule.exchanged_bytes(), least, "{schedule}");
    }
}

#[test]
fn real_transforms_exchange_half_as_much() {
    let (quarters, options) = (Division::along(0, &[1; 4]), DividedOptions::new().transposed());
    let forward =
        plan(&Transform::rfft(&[0, 1, 2]), &[16, 16, 16], DType::F32, &quarters, &options);
    assert_eq!(forward.exchanged_bytes(), 16 * 16 * 9 * COMPLEX.size() * 3 / 4);
    let inverse = Transform::irfft(&[0, 1, 2]);
    let options = DividedOptions::new().output(quarters.clone());
    let back = plan(&inverse, &[16, 16, 9], COMPLEX, &forward.output, &options);
    assert_eq!(back.exchanged_bytes(), forward.exchanged_bytes());

    // One signal is exchanged three times: to columns, to rows, and to its natural order.
    let bytes = |transform, dtype| {
        plan(&transform, &[1 << 20], dtype, &quarters, &options).exchanged_bytes()
    };
    let complex = bytes(Transform::fft(&[0]), COMPLEX);
    assert_eq!(complex, 3 * (COMPLEX.size() << 20) * 3 / 4);
    assert!(bytes(Transform::rfft(&[0]), DType::F32) < complex / 2 + complex / 200);
}

#[test]
fn a_device_holds_at_most_three_times_its_part() {
    let pencils = Division::along(0, &[1, 3]).and_along(1, &[1, 1]);
    for (shape, division) in [
        (&[256, 256, 512][..], Division::along(0, &[1, 1, 1, 1])),
        (&[256, 256, 512], Division::along(2, &[1, 0, 5, 2])),
        (&[256, 256, 512], pencils.clone()),
        (&[1024, 4096], pencils),
        (&[1 << 24], Division::along(0, &[1, 0, 5, 2])),
    ] {
        let axes = Vec::from_iter(0..shape.len() as isize);
        let mut half = shape.to_vec();
        half[shape.len() - 1] = half[shape.len() - 1] / 2 + 1;
        for (transform, shape, dtype) in [
            (Transform::fft(&axes), shape, COMPLEX),
            (Transform::rfft(&axes), shape, DType::F32),
            (Transform::irfft(&axes), &half, COMPLEX),
        ] {
            for options in [DividedOptions::new(), DividedOptions::new().transposed()] {
                let schedule = plan(&transform, shape, dtype, &division, &options);
                for (region, work) in division.regions(shape).iter().zip(&schedule.work_bytes) {
                    // The shares do not divide the odd length of a half spectrum, so a part may get
                    // one more of its at least 32 slices.
                    let part = element_count(region) * dtype.size();
                    let rounding = if dtype == schedule.request.dtypes[1] { 0 } else { part / 32 };
                    assert!(part + work[0] + work[1] <= 3 * (part + rounding), "{schedule}");
                }
            }
        }
    }
}

#[test]
fn chunks_that_are_sent_share_no_memory_with_those_still_being_transformed() {
    let (halves, fft) = (Division::along(0, &[1, 1]), Transform::fft(&[0, 1]));
    let schedule = plan(&fft, &[2048, 2048], COMPLEX, &halves, &DividedOptions::new());
    for phase in [0, 2].map(|number| &schedule.phases[number]) {
        let Phase::Transforms(locals) = phase else { panic!("{schedule}") };
        assert_eq!(Vec::from_iter(locals.iter().map(|local| local.to.part)), [0, 1].repeat(4));
        for (earlier, later) in locals.iter().zip(&locals[2..]) {
            assert!(earlier.to.layout.span().end <= later.to.layout.span().start);
        }
    }
}

#[test]
fn a_plan_prints_its_steps() {
    let (halves, options) = (Division::along(0, &[1, 1]), DividedOptions::new().transposed());
    let schedule = plan(&Transform::rfft(&[0, 1, 2]), &[4, 6, 8], DType::F32, &halves, &options);
    let expected = "rfft of [4, 6, 8] over axes [0, 1, 2] in f32, divided along axis 0 as [1, 1]
  step 1: local rfft over axes [1, 2]: 2 chunks
  step 2: exchange to axis 1 as [1, 1]: 4 blocks, 480 bytes between parts
  step 3: local fft over axes [0]: 2 chunks";
    assert_eq!(schedule.to_string(), expected);
}
