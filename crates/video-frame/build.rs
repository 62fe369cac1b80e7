//! Rejects an FFmpeg that is too old with a clear message, instead of compiler errors about missing
//! fields.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // `ffmpeg-sys-next` sets one such variable for each release, up to the one that it found.
    if std::env::var("DEP_FFMPEG_FFMPEG_5_1").as_deref() != Ok("true") {
        println!(
            "cargo::error=framestride needs FFmpeg 5.1 or later, and found an older one. Install \
             a newer one, and add its lib/pkgconfig folder to PKG_CONFIG_PATH."
        );
    }
}
