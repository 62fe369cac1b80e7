//! What the program says about itself.

use std::fs;

use crate::Folder;

#[test]
fn every_example_in_the_help_runs() {
    let folder = Folder::new();
    folder.0.ffmpeg("-i clip.mp4 -f lavfi -i sine=d=1.2 -c:v copy both.mp4");
    fs::rename(folder.0.path("both.mp4"), folder.0.path("clip.mp4")).unwrap();
    folder.0.ffmpeg("-i clip.mp4 -frames:v 1 clip.png");
    folder.add_program("pictures.pte", "model.pte");
    // Later ones read what earlier ones wrote.
    for command in [
        "",
        "probe",
        "frames",
        "run",
        "batch",
        "images",
        "repack",
        "audio",
        "convert",
        "fft",
        "spectrum",
        "selftest",
        "completions",
    ] {
        let help = folder.run(format!("help {command}").trim());
        for example in help.split_once("Examples:\n").expect(command).1.lines() {
            let words = example.trim().strip_prefix("framestride ").unwrap();
            folder.run(&words.split(" > ").next().unwrap().replace('*', "clip"));
        }
    }
}

#[test]
fn completions_know_the_options() {
    let folder = Folder::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(folder.run(&format!("completions {shell}")).contains("shorter-side"), "{shell}");
    }
}
