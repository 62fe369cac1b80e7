//! Times transforms on the CPU, alternating with FFTW's measured plans, for `cargo xtask bench`.
//!
//! The command line may name a table, or give rows of its own: `64x4096` is a batch of complex lines,
//! `r945` a real signal, and `2:224x224` a transform of two axes.

use std::ffi::{c_int, c_void};
use std::time::Instant;
use std::{env, ptr};

use anyhow::{Result, ensure};
use core_fft::{DType, Queue, Tensor, Transform};
use core_types::set_num_threads;
use libloading::Library;

const ROUNDS: usize = 25;

/// The shape, how many of its last axes are transformed, and the input's dtype.
type Case<'a> = (&'a [usize], usize, DType);
use DType::{ComplexF32 as C32, ComplexF64 as C64, F32};

const HEADLINE: &[Case<'_>] = &[
    (&[8192, 256], 1, C32),
    (&[2048, 1024], 1, C32),
    (&[512, 4096], 1, C32),
    (&[32, 65_536], 1, C32),
    (&[2, 1 << 20], 1, C32),
    (&[2048, 1000], 1, C32),
    (&[2048, 1009], 1, C32),
    (&[1024, 1024], 2, C32),
    (&[1080, 1920], 2, F32),
    (&[128, 128, 128], 3, C32),
];
/// Single signals, short lines, odd real lengths and small images.
const SIGNALS: &[Case<'_>] = &[
    (&[4096], 1, C32),
    (&[16_384], 1, C32),
    (&[48_000], 1, F32),
    (&[1 << 20], 1, F32),
    (&[65_536, 16], 1, C32),
    (&[16_384, 128], 1, C32),
    (&[2048, 945], 1, F32),
    (&[256, 4093], 1, C32),
    (&[4096, 32, 32], 2, C32),
    (&[224, 224], 2, F32),
];
const OTHERS: &[Case<'_>] = &[
    (&[262_144, 8], 1, C32),
    (&[131_072, 16], 1, F32),
    (&[65_536, 32], 1, C32),
    (&[20_000, 100], 1, C32),
    (&[4096, 512], 1, C32),
    (&[1024, 2048], 1, C32),
    (&[128, 16_384], 1, C32),
    (&[2048, 1088], 1, C32),
    (&[1024, 2039], 1, C32),
    (&[40, 48_000], 1, C32),
    (&[10_000, 400], 1, F32),
    (&[2048, 2048], 1, F32),
    (&[4, 1 << 20], 1, F32),
    (&[48, 224, 224], 2, F32),
    (&[720, 1280], 2, C32),
    (&[100, 100, 100], 3, C32),
    (&[1024, 1024], 1, C64),
    (&[512, 512], 2, C64),
];

/// A plan of FFTW's, from one tensor to another.
struct Peer {
    plan: *mut c_void,
    execute: unsafe extern "C" fn(*mut c_void),
    _library: Library,
}

impl Peer {
    /// # Safety
    /// The tensors are those of the case, and outlive the plan. Planning overwrites them.
    unsafe fn new((shape, rank, dtype): Case<'_>, tensors: [&Tensor; 2]) -> Result<Self> {
        type Side = (*mut c_void, *const c_int, c_int, c_int);
        type Plan = unsafe extern "C" fn(
            c_int,
            *const c_int,
            c_int,
            *mut c_void,
            *const c_int,
            c_int,
            c_int,
            *mut c_void,
            *const c_int,
            c_int,
            c_int,
            c_int,
            c_int,
        ) -> *mut c_void;
        let (batch, lengths) = shape.split_at(shape.len() - rank);
        let (count, lengths) =
            (batch.iter().product::<usize>(), Vec::from_iter(lengths.iter().map(|&n| n as c_int)));
        let [from, to]: [Side; 2] = tensors.map(|tensor| {
            (
                tensor.buffer().address() as _,
                ptr::null(),
                1,
                (tensor.layout().element_count() / count) as c_int,
            )
        });
        let f = if dtype == C64 { "" } else { "f" };
        // FFTW's real planner has no sign argument, so its flags take that position, and
        // `FFTW_MEASURE` is 0. The complex planner takes the sign, and then the flags.
        let (name, sign) = if dtype == F32 { ("dft_r2c", 0) } else { ("dft", -1) };
        // SAFETY: these are the functions' C signatures, except that the real planner is passed one
        // more argument than it reads.
        unsafe {
            let library = Library::new(format!("libfftw3{f}.so.3"))?;
            library
                .get::<unsafe extern "C" fn(f64)>(format!("fftw{f}_set_timelimit").as_bytes())?(
                2.0,
            );
            let plan = library.get::<Plan>(format!("fftw{f}_plan_many_{name}").as_bytes())?(
                rank as c_int,
                lengths.as_ptr(),
                count as c_int,
                from.0,
                from.1,
                from.2,
                from.3,
                to.0,
                to.1,
                to.2,
                to.3,
                sign,
                0,
            );
            ensure!(!plan.is_null(), "FFTW made no plan");
            Ok(Self {
                plan,
                execute: *library.get(format!("fftw{f}_execute").as_bytes())?,
                _library: library,
            })
        }
    }
}

/// A tensor with the layout of `like`. It is aligned as FFTW requires but not to a cache line, as
/// is usual for other libraries' arrays.
fn misaligned(like: &Tensor) -> Result<Tensor> {
    let shift = 32;
    let buffer = like.queue().allocate(like.buffer().len() + shift)?.slice(shift..)?;
    Ok(Tensor::from_buffer(buffer, like.dtype(), like.layout().clone())?)
}

/// The best time in seconds of FFTW, of our transform on one thread, and of ours on two.
fn measure(case @ (shape, rank, dtype): Case<'_>) -> Result<[f64; 3]> {
    let axes = Vec::from_iter(-(rank as isize)..0);
    let transform = if dtype == F32 { Transform::rfft(&axes) } else { Transform::fft(&axes) };
    let input = misaligned(&Tensor::zeros(shape, dtype, &Queue::cpu())?)?;
    let output = transform.apply(&input)?;
    let [ours, theirs] = [misaligned(&output)?, misaligned(&output)?];
    // SAFETY: the tensors are the case's, and are dropped after the plan's last use.
    let peer = unsafe { Peer::new(case, [&input, &theirs])? };
    let mut random = fastrand::Rng::with_seed(1);
    let values = Vec::from_iter((0..input.layout().element_count()).map(|_| random.f32() - 0.5));
    Tensor::from_slice(&values, shape, input.queue())?.cast_into(&input)?;
    let plan = transform.plan(&input, &ours)?;
    if env::var_os("RUST_LOG").is_some() {
        println!("{plan}");
    }

    let mut best = [f64::INFINITY; 3];
    for _ in 0..ROUNDS {
        for (threads, best) in best.iter_mut().enumerate() {
            set_num_threads(threads);
            let start = Instant::now();
            match threads {
                // SAFETY: nothing else is using the plan's tensors.
                0 => unsafe { (peer.execute)(peer.plan) },
                _ => plan.execute(&input, &ours)?.wait()?,
            }
            *best = best.min(start.elapsed().as_secs_f64());
        }
    }
    let [ours, theirs] =
        [ours, theirs].map(|result| result.cast(C64)?.to_vec::<core_fft::Complex<f64>>());
    let (ours, theirs) = (ours?, theirs?);
    let errors: f64 = ours.iter().zip(&theirs).map(|(a, b)| (a - b).norm_sqr()).sum();
    ensure!(
        errors < 1e-10 * theirs.iter().map(|b| b.norm_sqr()).sum::<f64>(),
        "the results differ"
    );
    Ok(best)
}

fn print_table(title: &str, cases: &[Case<'_>]) -> Result<()> {
    println!("{title:<34}{:>10}{:>10}{:>8}{:>13}", "FFTW µs", "ours µs", "ratio", "two threads");
    let mut logarithms = [0.0; 2];
    for &case in cases {
        let (name, [peer, one, two]) =
            (format!("{} {:?}, {}-D", case.2, case.0, case.1), measure(case)?);
        let ratios = [peer / one, one / two];
        let (peer, one) = (1e6 * peer, 1e6 * one);
        println!("{name:<34}{peer:>10.1}{one:>10.1}{:>8.2}{:>13.2}", ratios[0], ratios[1]);
        logarithms = [0, 1].map(|at| logarithms[at] + ratios[at].ln());
    }
    let [ratio, threads] = logarithms.map(|sum| (sum / cases.len() as f64).exp());
    println!("{:<54}{ratio:>8.2}{threads:>13.2}\n", "geometric mean");
    Ok(())
}

fn parse_row(word: &str) -> Result<(Vec<usize>, usize, DType)> {
    let (rank, word) = word.split_once(':').unwrap_or(("1", word));
    let (shape, dtype) = word.strip_prefix('r').map_or((word, C32), |shape| (shape, F32));
    let (shape, rank) =
        (shape.split('x').map(str::parse).collect::<Result<Vec<_>, _>>()?, rank.parse()?);
    ensure!((1..=shape.len()).contains(&rank), "{word} does not have {rank} axes");
    Ok((shape, rank, dtype))
}

fn main() -> Result<()> {
    let tables = [("headline", HEADLINE), ("signals", SIGNALS), ("others", OTHERS)];
    let (titles, words): (Vec<_>, Vec<_>) =
        env::args().skip(1).partition(|word| tables.iter().any(|(title, _)| title == word));
    for (title, cases) in tables {
        if titles.iter().any(|word| word == title) || titles.is_empty() && words.is_empty() {
            print_table(title, cases)?;
        }
    }
    let rows = words.iter().map(|word| parse_row(word)).collect::<Result<Vec<_>>>()?;
    let cases = Vec::from_iter(rows.iter().map(|(shape, rank, dtype)| (&shape[..], *rank, *dtype)));
    if cases.is_empty() { Ok(()) } else { print_table("given", &cases) }
}
