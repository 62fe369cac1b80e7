//! Installing the system packages that the lists in `ci/` name.

use anyhow::Context;
use xshell::{Shell, cmd};

/// Installs what is missing from `ci/packages-<list>.txt`, for each of `lists`.
pub(crate) fn install(shell: &Shell, lists: &[&str]) -> anyhow::Result<()> {
    let mut listed = String::new();
    for list in lists {
        listed += &shell.read_file(format!("ci/packages-{list}.txt"))?;
    }
    let needed = names(&listed);
    if cmd!(shell, "apt-get --version").read().is_err() {
        eprintln!("This needs your system's equivalents of these Debian packages:");
        eprintln!("  {}", needed.join(" "));
        return Ok(());
    }
    let format = "${Package} ${db:Status-Status}\n";
    let statuses = cmd!(shell, "dpkg-query --show --showformat={format}").read()?;
    let missing = missing(&needed, &statuses);
    if missing.is_empty() {
        return Ok(());
    }

    eprintln!("Installing system packages: {}", missing.join(" "));
    let is_root = cmd!(shell, "id -u").read()? == "0";
    let apt_get = || {
        let command = if is_root { cmd!(shell, "env") } else { cmd!(shell, "sudo env") };
        command.args([
            "DEBIAN_FRONTEND=noninteractive",
            "apt-get",
            "-qq",
            "-oDPkg::Lock::Timeout=300",
        ])
    };
    // One unrelated repository that is out of date fails the update, and need not stop the install.
    apt_get().arg("update").ignore_status().run()?;
    (apt_get().args(["install", "--no-install-recommends"]).args(&missing).ignore_stdout().run())
        .with_context(|| format!("as root, run: apt-get install {}", missing.join(" ")))
}

/// The package names in a list, without its comments.
fn names(list: &str) -> Vec<&str> {
    list.lines().filter_map(|line| line.split('#').next()).flat_map(str::split_whitespace).collect()
}

fn missing<'a>(needed: &[&'a str], statuses: &str) -> Vec<&'a str> {
    let installed: Vec<_> =
        statuses.lines().filter_map(|line| line.strip_suffix(" installed")).collect();
    needed.iter().copied().filter(|name| !installed.contains(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_that_was_removed_or_never_seen_is_missing() {
        let needed = names("# a comment\ng++  # its reason\r\nffmpeg\n\nspirv-tools\nlibvulkan1");
        let statuses = "g++ installed\nffmpeg config-files\nlibvulkan1 half-installed";
        assert_eq!(missing(&needed, statuses), ["ffmpeg", "spirv-tools", "libvulkan1"]);
    }
}
