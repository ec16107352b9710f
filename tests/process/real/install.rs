//! The real Claude Code in a station's home folder, set up as the README says, against a mock API.

use std::{os::unix::fs::symlink, process::Command};

use serde_json::json;

use super::{mock_api::MockApi, tool};
use crate::{
    operate::ODD,
    support::{BINARY, Station, outcome},
};

pub const KEY: &str = "dummy";

/// `program`, with `claude` and `waystation` on its path.
pub fn as_user(program: &str, station: &Station, api: &MockApi) -> Command {
    let mut command = station.program(program);
    command
        .env("PATH", format!("{0}/bin:{0}/{ODD}:/usr/bin:/bin", station.home().display()))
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

/// Claude Code as it is after its first-run questions, and waystation in a folder with an odd name.
pub fn fresh(station: &Station) -> MockApi {
    symlink(tool("CLAUDE_BIN"), station.bin().join("claude")).unwrap();
    let state = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [KEY]},
        "projects": {station.home().to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    station.write(".claude.json", state.to_string());
    station.place(BINARY.as_ref(), ODD);
    MockApi::start_on(station)
}

/// The output of a shell line, which must succeed.
#[track_caller]
pub fn sh(station: &Station, api: &MockApi, line: &str) -> String {
    let (code, output) = outcome(as_user("sh", station, api).args(["-c", line]));
    assert_eq!(code, 0, "{line}: {output}");
    output
}

pub fn install(station: &Station) -> MockApi {
    let api = fresh(station);
    sh(station, &api, "waystation setup");
    assert!(sh(station, &api, "claude mcp list").contains("Connected"));
    assert!(!station.has_core(), "listing the servers starts no core");
    api
}
