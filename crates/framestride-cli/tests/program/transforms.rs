//! `fft` and `spectrum`.

use std::fs::{self, File};
use std::io::BufReader;

use core_fft::{Complex, Queue, Tensor};

use crate::Folder;

#[test]
fn fft_follows_numpy_there_and_back() {
    let (folder, cpu) = (Folder::new(), Queue::cpu());
    let load = |name| Tensor::load_npy(folder.0.path(name), &cpu).unwrap();
    let values = [1.0, 2.0, 4.0, 8.0, 0.0, -1.0];
    Tensor::from_slice(&values, &[3, 2], &cpu).unwrap().save_npy(folder.0.path("in.npy")).unwrap();

    folder.run("fft in.npy --axes -1 --device cpu -o rows.npy");
    assert_eq!(
        load("rows.npy").to_vec::<Complex<f64>>().unwrap(),
        [3.0, -1.0, 12.0, -4.0, -1.0, 1.0].map(Complex::from)
    );
    folder.run("fft in.npy --axes=1,0 --real --device cpu -o half.npy");
    assert_eq!(load("half.npy").shape(), [2, 2]);
    folder.run("fft half.npy --axes=-1,0 --real --inverse --length 3 --device cpu -o back.npy");
    assert!(
        load("back.npy")
            .to_vec::<f64>()
            .unwrap()
            .iter()
            .zip(values)
            .all(|(a, b)| (a - b).abs() < 1e-14)
    );

    let refused = folder.command("fft in.npy --axes=2 --device cpu -o bad.npy").output().unwrap();
    let message = String::from_utf8(refused.stderr).unwrap();
    assert_eq!(message, "framestride: in.npy: fft: axis 2 is out of range for rank 2\n");
    assert!(refused.status.code() == Some(1) && !folder.0.path("bad.npy").exists());

    let logged = folder
        .command("fft in.npy --device cpu -o all.npy")
        .env("RUST_LOG", "debug")
        .output()
        .unwrap();
    let log = String::from_utf8(logged.stderr).unwrap();
    assert!(log.contains("pass 2: axis 0") && log.contains("execute"), "{log}");
}

#[test]
fn integers_and_bools_are_transformed_as_doubles() {
    let folder = Folder::new();
    for (descr, first, value) in [
        ("|b1", &[1][..], 1.0),
        (">i2", &[0xff, 0xfe], -2.0),
        ("<u4", &[0xff; 4], 4_294_967_295.0),
        (">u8", &[0x80, 0, 0, 0, 0, 0, 0, 0], 2_f64.powi(63)),
    ] {
        let header = format!("{{'descr': '{descr}', 'fortran_order': True, 'shape': (2,)}}\n");
        let start =
            [b"\x93NUMPY\x01\x00", &[header.len() as u8, 0][..], header.as_bytes()].concat();
        let impulse = [&start, first, &vec![0; first.len()]].concat();
        fs::write(folder.0.path("in.npy"), impulse).unwrap();
        let spectrum = folder.tensor("fft in.npy --device cpu").to_vec::<Complex<f64>>();
        assert_eq!(spectrum.unwrap(), [Complex::from(value); 2], "{descr}");
    }
}

#[test]
fn the_spectrum_of_stripes_is_two_spots_beside_the_middle() {
    let folder = Folder::new();
    folder.0.ffmpeg(
        "-f lavfi -i nullsrc=s=64x48,geq=128+90*sin(2*PI*X/8):128:128 -frames:v 2 -qp 0 stripes.mp4",
    );
    folder.run("spectrum stripes.mp4 --indices 1 --device cpu -o spectrum.png");
    let file = BufReader::new(File::open(folder.0.path("spectrum.png")).unwrap());
    let mut pixels = vec![0; 64 * 48 * 3];
    png::Decoder::new(file).read_info().unwrap().next_frame(&mut pixels).unwrap();
    let bright = (0..64 * 48).filter(|at| pixels[3 * at] > 245).map(|at| [at % 64, at / 64]);
    assert_eq!(
        Vec::from_iter(bright.filter(|[x, _]| !(31..=33).contains(x))),
        [[24, 24], [40, 24]]
    );
}
