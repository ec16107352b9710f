//! The install scripts as a release has them, and the service's unit.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde_json::json;

use super::tool;
use crate::{
    operate::{ODD, snapshot},
    support::{BINARY, Station, client::isolated, outcome},
};

/// The folder of an unpacked release, on a machine that has a client.
fn unpacked(station: &Station, folder: &str) -> PathBuf {
    station.script("claude", "");
    let folder = station.place(BINARY.as_ref(), folder).parent().unwrap().to_owned();
    let scripts = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/install")).unwrap().flatten();
    for script in scripts {
        fs::copy(script.path(), folder.join(script.file_name())).unwrap();
    }
    folder
}

#[track_caller]
fn run(station: &Station, shell: &Path, script: &Path, flags: &[&str]) -> String {
    let mut command = isolated(shell, station.home());
    command.env("PATH", format!("{}:/usr/bin:/bin", station.bin().display()));
    // PowerShell keeps its caches out of the way, and sends nothing.
    command.envs(
        ["XDG_CACHE_HOME", "XDG_DATA_HOME", "XDG_CONFIG_HOME"].map(|name| (name, station.bin())),
    );
    command.envs([("POWERSHELL_TELEMETRY_OPTOUT", "1"), ("POWERSHELL_UPDATECHECK", "Off")]);
    let (code, output) = outcome(command.arg(script).args(flags));
    assert_eq!(code, 0, "{script:?} {flags:?}: {output}");
    output
}

#[test]
fn install_sh_installs_upgrades_and_uninstalls() {
    let station = Station::new("one", json!({}));
    let script = unpacked(&station, ODD).join("install.sh");
    let before = snapshot(&station);
    let install = |flags| run(&station, "sh".as_ref(), &script, flags);
    assert!(install(&["--dry-run"]).contains("would create") && snapshot(&station) == before);
    assert!(install(&[]).contains("read by a second session"));
    let program = station.home().join(".local/bin/waystation");
    assert_eq!(station.json(".claude.json")["mcpServers"]["waystation"]["command"], json!(program));
    assert!(
        station.has_core() && install(&[]).contains("Already set up"),
        "a running program is replaced"
    );
    install(&["--uninstall"]);
    assert!(!station.has_core() && snapshot(&station) == before);
}

#[test]
#[ignore = "needs PowerShell, named by PWSH_BIN"]
fn the_powershell_scripts_preview_install_and_uninstall() {
    let station = Station::new("one", json!({}));
    let config = "[[projects]]\nname = \"p\"\n[projects.agent]\ntype = \"claudecode\"\n";
    station.write(".cc-connect/config.toml", config);
    let folder = unpacked(&station, "bin/it's $HOME [书房]");
    let before = snapshot(&station);
    let script =
        |name: &str, flags: &[&str]| run(&station, &tool("PWSH_BIN"), &folder.join(name), flags);
    for (name, shown) in [
        ("install.ps1", "settings.json"),
        ("setup.ps1", "config.toml"),
        ("sync-master-prompt.ps1", "config.toml"),
    ] {
        assert!(
            script(name, &["-DryRun"]).contains(shown) && snapshot(&station) == before,
            "{name}"
        );
    }
    script("setup.ps1", &["-Yes"]);
    assert!(station.read(".cc-connect/config.toml").contains("WAYSTATION_ROLE"));
    assert!(script("setup.ps1", &[]).contains("is no newer"));
    script("install.ps1", &["-Uninstall"]);
    assert_eq!(snapshot(&station), before);
}

#[test]
#[ignore = "needs systemd-analyze"]
fn systemd_accepts_the_unit_wherever_the_program_lies() {
    for folder in ["plain", ODD] {
        let station = Station::new("one", json!({}));
        let mut install = isolated(&station.place(BINARY.as_ref(), folder), station.home());
        assert_eq!(outcome(install.env("PATH", station.bin()).args(["service", "install"])).0, 2);
        let mut verify = isolated("systemd-analyze".as_ref(), station.home());
        verify.env("XDG_RUNTIME_DIR", station.bin()).args([
            "--user",
            "verify",
            ".config/systemd/user/waystation.service",
        ]);
        assert_eq!(outcome(&mut verify), (0, String::new()));
    }
}
