//! The real Claude Code in a station's home folder, set up as the README says, against a mock API.

use std::{os::unix::fs::symlink, process::Command};

use serde_json::json;

use super::mock_api::MockApi;
use crate::support::{Station, client::isolated};

const KEY: &str = "dummy";

/// `program`, with `claude` and `waystation` on its path.
pub fn as_user(program: &str, station: &Station, api: &MockApi) -> Command {
    let mut command = isolated(program.as_ref(), station.home());
    command
        .env("PATH", format!("{}/bin:/usr/bin:/bin", station.home().display()))
        .env("LANG", "C.UTF-8");
    command.envs(
        ["TMPDIR", "XDG_RUNTIME_DIR", "CLAUDE_CODE_TMPDIR"].map(|name| (name, station.home())),
    );
    command.env("ANTHROPIC_API_KEY", KEY).env("ANTHROPIC_BASE_URL", &api.url);
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    command
}

/// The contents of `page`'s code blocks in `language`.
pub fn blocks<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'))
        .collect()
}

pub fn install(station: &Station) -> MockApi {
    let (api, readme, home) =
        (MockApi::start(), include_str!("../../../README.md"), station.home());
    let claude =
        std::env::var_os("CLAUDE_BIN").expect("CLAUDE_BIN names a Claude Code that is for tests");
    std::fs::create_dir(home.join("bin")).unwrap();
    symlink(claude, home.join("bin/claude")).unwrap();
    symlink(env!("CARGO_BIN_EXE_waystation"), home.join("bin/waystation")).unwrap();
    // As it is after its first-run questions.
    let state = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [KEY]},
        "projects": {home.to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    station.write(".claude.json", state.to_string());

    let add = readme.lines().find(|line| line.starts_with("claude mcp add ")).unwrap();
    assert!(as_user("sh", station, &api).args(["-c", add]).status().unwrap().success());
    station.write(".claude/settings.json", blocks(readme, "json")[0]);
    let listed = as_user("claude", station, &api).args(["mcp", "list"]).output().unwrap();
    assert!(String::from_utf8_lossy(&listed.stdout).contains("Connected"), "{listed:?}");
    assert!(!station.has_core(), "listing the servers starts no core");
    api
}
