//! Trying the wheel as a user gets it: in a new environment, outside the checkout.

use std::path::Path;

use xshell::{Shell, cmd};

use crate::workspace::Workspace;
use crate::{packages, python_package};

/// The oldest interpreter that the wheel supports. It is tried too, on a machine that has it.
const OLDEST_PYTHON: &str = "python3.10";
/// Environment variables that could make the trial load files from the checkout.
const SEARCH_PATHS: [&str; 2] = ["LD_LIBRARY_PATH", "PYTHONPATH"];

pub(crate) fn run(workspace: &Workspace, wheel: &Path) -> anyhow::Result<()> {
    let shell = &workspace.shell;
    packages::install(shell, &["clips", "python", "wheel"])?;
    let scratch = shell.create_temp_dir()?;
    // The tests run the guide's examples, and find the guide by its relative path in the checkout.
    shell.copy_file("docs/python.md", shell.create_dir(scratch.path().join("docs"))?)?;
    // They find the tiny exported models in the same way.
    let copies = scratch.path();
    cmd!(shell, "cp --recursive --parents crates/model-pte/tests/programs/files {copies}").run()?;
    let package = Path::new(python_package::FOLDER);
    let (tests, folder) = (package.join("tests"), &shell.create_dir(scratch.path().join(package))?);
    shell.copy_file("ci/try_wheel.py", folder)?;
    shell.copy_file("ci/requirements-trial.txt", folder)?;
    cmd!(shell, "cp --recursive {tests} {package}/pyproject.toml {folder}").run()?;
    let _inside = shell.push_dir(folder);
    make_inputs(shell)?;
    try_with(shell, "python3", wheel)?;
    if cmd!(shell, "{OLDEST_PYTHON} --version").ignore_stderr().read().is_ok() {
        return try_with(shell, OLDEST_PYTHON, wheel);
    }
    println!("The trial with {OLDEST_PYTHON} is skipped, since this machine lacks it");
    Ok(())
}

/// Writes the clips and the server's certificate that `try_wheel.py` reads.
fn make_inputs(shell: &Shell) -> anyhow::Result<()> {
    // The five frames get redder one by one, so a wrong frame has a wrong colour.
    let picture = "color=s=96x64:d=0.2,format=gbrp,geq=r=40+40*N:g=100:b=200,format=yuv420p";
    for (encoder, name) in [("libx264", "h264.mp4"), ("libaom-av1", "av1.mkv")] {
        cmd!(shell, "ffmpeg -v error -f lavfi -i {picture} -c:v {encoder} -crf 5 {name}").run()?;
    }
    let certificate = cmd!(
        shell,
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=trial
        -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE
        -keyout key.pem -out certificate.pem"
    );
    Ok(certificate.ignore_stderr().run()?)
}

fn try_with(shell: &Shell, interpreter: &str, wheel: &Path) -> anyhow::Result<()> {
    cmd!(shell, "{interpreter} -m venv --clear new").run()?;
    let python = shell.current_dir().join("new/bin/python");
    let install = || cmd!(shell, "{python} -m pip install --quiet --disable-pip-version-check");
    // Decoding is tried first, while the environment has only the wheel's declared dependencies.
    // The package's tests follow, because no other build has the wheel's compiler and linker.
    for command in [
        install().arg(wheel),
        cmd!(shell, "{python} try_wheel.py"),
        install().args(["-r", "requirements-trial.txt"]),
        cmd!(shell, "{python} -m pytest --quiet tests"),
    ] {
        SEARCH_PATHS.iter().fold(command, |command, name| command.env_remove(name)).run()?;
    }
    Ok(())
}
